"""False and injected edges among strongly seasonal real series that did not shape the method.

It needs what directed_real_sets.py needs. Arguments select sections.
"""

from directed_real import build_sections
from directed_real_sets import SeriesPool, build_pool
from measure import print_requested_sections


def load_pools() -> dict[str, SeriesPool]:
    """Return every pool, by name. Daily counts are no null: their windows share holidays."""
    monthly = "a10", "auscafe", "usmelec", "elecequip"
    return {
        "half-hourly demand and heat": build_pool(
            1000, ("fpp2", "elecdemand", "Demand", "Temperature")
        ),
        "monthly production": build_pool(
            150,
            *(("fpp2", name, "value") for name in monthly),
            ("datasets", "nottem", "value"),
            ("forecast", "gas", "value"),
        ),
    }


SECTIONS = {
    name: section
    for name, section in build_sections(dict, load_pools).items()
    if name in ("null", "positive")
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
