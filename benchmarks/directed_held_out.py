"""The sections of directed_real.py, on recordings and pools that were chosen after the method.

It needs what directed_real_sets.py needs. The true edges are model-labelled, and were fixed before
any fit. Arguments select sections.
"""

import numpy as np
import pandas as pd
from directed_real import Recording, SeriesPool, build_sections
from directed_real_sets import build_pool_from_tables, index_by_month, join_series, label_recording
from measure import print_requested_sections
from trust import load_r_dataset

DAYS_PER_MONTH = 30


def label_pair(is_reverse_open: bool = False, **series_by_name: pd.Series) -> Recording:
    """Return the recording in which the first of ``series_by_name`` drives the second."""
    source, target = series_by_name
    recording = label_recording(join_series(**series_by_name).dropna(), target)
    return recording._replace(open_edges={(target, source)} if is_reverse_open else set())


def load_natural_recordings() -> dict[str, Recording]:
    """Return the recordings of climate, water and bodies, by name."""
    soi_table = load_r_dataset("DAAG", "bomsoi").loc[:, "Jan":"Dec"]
    soi = index_by_month(soi_table.to_numpy().ravel(), "1900-01")
    temperature = index_by_month(load_r_dataset("stevedata", "LOTI")["value"], "1880-01")
    river = index_by_month(load_r_dataset("boot", "manaus")["value"], "1903-01")
    carbon = load_r_dataset("Stat2Data", "CO2Hawaii")
    carbon_start = f"{carbon['Year'].iloc[0]}-{carbon['Month'].iloc[0]:02d}"
    lakes = load_r_dataset("DAAG", "greatLakes")
    beaver = load_r_dataset("MASS", "beav2")
    waves = load_r_dataset("wooldridge", "fish")
    cases = load_r_dataset("MASS", "Aids2")
    months = np.arange(cases["diag"].min() // DAYS_PER_MONTH, cases["diag"].max() // DAYS_PER_MONTH)
    diagnoses, deaths = (
        (days // DAYS_PER_MONTH).value_counts().reindex(months, fill_value=0)
        for days in (cases["diag"], cases.query("status == 'D'")["death"])
    )
    return {
        "global temperature": label_pair(soi=soi, temperature=temperature),
        "Rio Negro": label_pair(soi=soi, river=river),
        "carbon dioxide": label_pair(soi=soi, co2=index_by_month(carbon["CO2"], carbon_start)),
        "lakes": label_pair(huron=lakes["michHuron"], erie=lakes["Erie"]),
        "second beaver": label_pair(activity=beaver["activ"], temperature=beaver["temp"]),
        "waves": label_pair(recent=waves["wave2"], earlier=waves["wave3"]),
        "AIDS": label_pair(diagnoses=diagnoses, deaths=deaths),
    }


def load_economic_recordings() -> dict[str, Recording]:
    """Return the recordings of prices, markets and employment, by name."""
    monthly, quarterly = (load_r_dataset("AER", name) for name in ("USMacroSWM", "USMacroSW"))
    wages = load_r_dataset("wooldridge", "wageprc")
    markets = load_r_dataset("Stat2Data", "Markets")
    labour = load_r_dataset("ggplot2", "economics")
    shares = load_r_dataset("openintro", "sp500_1950_2018").tail(2500)
    returns = load_r_dataset("Ecdat", "CRSPday")
    dow = load_r_dataset("stevedata", "DJIA").dropna()
    monthly_dow = dow.groupby(pd.to_datetime(dow["date"]).dt.to_period("M"))["value"].last()
    jobs = load_r_dataset("fpp3", "us_employment").query("Series_ID == 'CEU0500000001'")
    return {
        "oil shocks": label_pair(oil=monthly["oil"], inflation=np.log(monthly["cpi"]).diff()),
        "wages": label_pair(True, wage=wages["gwage"], price=wages["gprice"]),
        "funds rate": label_pair(True, rate=quarterly["ffrate"], unemployment=quarterly["unemp"]),
        "Nikkei": label_pair(dow=markets["DJIAch"], nikkei=markets["Nik225ch"]),
        "duration": label_pair(unemployed=labour["unemploy"], duration=labour["uempmed"]),
        "daily range": label_pair(
            returns=np.log(shares["Close"]).diff(),
            log_range=np.log(np.log(shares["High"] / shares["Low"])),
        ),
        "stale index": label_pair(ge=returns["ge"], index=returns["crsp"]),
        "employment": label_pair(
            dow=np.log(monthly_dow).diff(),
            jobs=np.log(index_by_month(jobs["Employed"], "1939-01")).diff(),
        ),
    }


def load_recordings() -> dict[str, Recording]:
    """Return every recording, by name."""
    return load_natural_recordings() | load_economic_recordings()


def load_pools() -> dict[str, SeriesPool]:
    """Return the pools of returns and of geophysics, and that of counts, which share holidays."""
    counts = [
        load_r_dataset("mosaicData", "Births")["births"],
        load_r_dataset("modeldata", "Chicago")["ridership"],
        load_r_dataset("dslabs", "pr_death_counts")["deaths"],
    ]
    returns = [
        np.log(load_r_dataset("stevedata", name)["value"].dropna()).diff()
        for name in ("DJIA", "ukg_eeri")
    ]
    sources = ("datasets", "sunspot.month"), ("boot", "manaus"), ("stevedata", "LOTI")
    geophysics = [load_r_dataset(*source)["value"] for source in sources]
    return {
        "daily counts": build_pool_from_tables(500, map(pd.DataFrame, counts)),
        "daily returns": build_pool_from_tables(750, map(pd.DataFrame, returns)),
        "monthly geophysics": build_pool_from_tables(300, map(pd.DataFrame, geophysics)),
    }


SECTIONS = build_sections(load_recordings, load_pools)

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
