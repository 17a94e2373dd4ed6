"""A dataset's key ``sweep``: its combinations of values, and the entry that each one gives."""

import json
import math
from collections.abc import Sequence
from itertools import product

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_count
from hiddentree.study.config.merging import Config, select_keys

MAX_COMBINATION_COUNT = 100  # Each is a job, and a column of the figure.
# The first three change no fit, and directed edges cannot be matched with undirected ones.
UNSWEPT_OPTIONS = ("groups", "imputations", "permutation_count", "directed")
# Prices and events cannot be read without these, so the dataset's own fit needs a value too.
_READ_PREREQUISITES = ("transform", "bin")
_PERIOD_OPTIONS = ("start", "end")
# No combination has these.
_MAIN_FIT_KEYS = ("sweep", "windows", "plan", "imputations", "compare_models")


def list_combinations(sweep: Config) -> list[Config]:
    """List the combinations of ``sweep``, which maps options to lists. The last varies fastest.

    ``start`` and ``end`` are paired by index, unless one has a single value. Raise `InputError` if
    they cannot be, or if there are more than `MAX_COMBINATION_COUNT` combinations.

    >>> list_combinations({"start": [1, 5], "end": [5, 9]})
    [{'start': 1, 'end': 5}, {'start': 5, 'end': 9}]
    """
    choices_by_option = {name: [{name: value} for value in sweep[name]] for name in sweep}
    start_count, end_count = (len(sweep.get(name, ())) for name in _PERIOD_OPTIONS)
    if min(start_count, end_count) > 1:
        if start_count != end_count:
            raise InputError(
                f"start has {start_count} values and end has {end_count}, but they are paired "
                "into periods: give equally many",
                ErrorCode.INVALID_OPTION,
            )
        periods = zip(choices_by_option["start"], choices_by_option.pop("end"), strict=True)
        choices_by_option["start"] = [start | end for start, end in periods]
    combination_count = math.prod(map(len, choices_by_option.values()))
    require_count("the number of combinations", combination_count, 1, MAX_COMBINATION_COUNT)
    return [{**choice for choice in choices} for choices in product(*choices_by_option.values())]


def select_prerequisite_values(sweep: Config) -> Config:
    """Return the first value of each option of ``sweep`` without which no table can be read."""
    value_lists = select_keys(sweep, *_READ_PREREQUISITES)
    return {name: values[0] for name, values in value_lists.items() if values[0] is not None}


def apply_combination(entry: Config, combination: Config) -> Config:
    """Return the dataset ``entry`` for one fit with ``combination``, where None is the default."""
    settings = {
        key: value
        for key, value in (entry | combination).items()
        if value is not None and key not in _MAIN_FIT_KEYS
    }
    return {"method": "auto"} | settings | {"copies": False}


def format_swept_value(value: object) -> str:
    """Return ``value`` as a config spells it, or "default" for None.

    >>> [format_swept_value(value) for value in ("graph", False, ["é", 2], None)]
    ['graph', 'false', '["é", 2]', 'default']
    """
    if value is None:
        return "default"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def require_fit_for_each_value(outcomes: Sequence[tuple[Config, InputError | None]]) -> None:
    """Raise `InputError` if some value is only in combinations that cannot be fitted.

    ``outcomes`` has each combination and its error, if any. The message names the first such one.
    """
    fitted_combinations = [combination for combination, error in outcomes if error is None]
    for combination, error in outcomes:
        if error and not all(
            any(other[name] == value for other in fitted_combinations)
            for name, value in combination.items()
        ):
            text = ", ".join(
                f"{name}={format_swept_value(value)}" for name, value in combination.items()
            )
            raise InputError(f"the combination {text} cannot be fitted: {error}", error.code)
