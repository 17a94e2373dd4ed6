"""The roles that a column's name suggests. Callers confirm each against the column's values."""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache

TRIAL_COLUMN = "trial"
STEP_COLUMN = "step"
CLUSTER_LEVEL = "cluster code"  # The index level that numbers the subjects of a panel.
# The index levels of a time series that number its units, and the times that they share.
UNIT_LEVEL = "unit code"
PERIOD_LEVEL = "period code"
TICKER_COLUMN_NAMES = ("ticker", "symbol", "tickersymbol", "tic", "ric", "tscode", "permno", "isin")

_DATE_NAME_REGEX = (
    r"(?:.*[ _])?(?:date|datum|fecha|caldt|datadate|tradedate|datetime)|<(?:date|dtyyyymmdd)>|日期"
)
_TIMESTAMP_NAME_REGEX = r"(?:.*[ _])?(?:time|timestamp|day|dt|ts|unix|data|year)"
_TIME_NAME_REGEX = (
    r"(?:.*[ _.])?(?:time|timestamp|timestep|timepoint|step|tick|frame|epoch|period|second|sec"
    r"|minute|hour|day|week|month|quarter|year|zeit|temps|tiempo)s?(?:[ _.(\[].*)?"
    r"|t(?:[ _.]?[(\[].*|_.*)?|ms|ts|yr"
)
_ROW_ID_NAME_REGEX = (
    r"(?:.*[ _.-])?(?:id|uuid|guid)|id[ _.-].*|(?:unnamed: \d+)?|level_0"
    r"|__index_level_\d+__|rownames?"
    r"|(?:respondent|subject|participant|patient|customer|user|row)(?:[ _]?(?:id|no\.?|number))?"
    r"|(?:response|case|record|sample)[ _]?(?:id|no\.?|number)|idx|#|nr\.?|no\.|obs"
)
_PERSON_NOUN_REGEX = (
    r"patient|subject|subj|participant|respondent|person|individual|customer|client|user|student"
    r"|employee"
)
_SAMPLING_UNIT_REGEX = (
    rf"{_PERSON_NOUN_REGEX}|pat|pt|sub|resp|cust|emp|indiv|member|child|donor|worker|player"
    r"|account|case|household|hh|family|fam|firm|company|animal|record|study"
)
_PERSONAL_ID_NAME_REGEX = (
    rf"(?:.*[ _.-])?(?:(?:{_PERSON_NOUN_REGEX})[ _.-]?(?:id|name)"
    r"|(?:first|last|full|given|sur)[ _.-]?name|usubjid)"
)
_SUBJECT_NAME_REGEX = (
    rf"{_PERSON_NOUN_REGEX}|firm|name|[pseu]?id|id[ _.-]?(?:no|nr|num|number|code)|seqn"
    r"|pt|member|resident|owner|player|athlete|author|driver|donor|address|nom|nombre|nome|naam"
    rf"|(?:.*[ _.-])?(?:(?:{_SAMPLING_UNIT_REGEX})[ _.-]?(?:id|no\.?|nr|num|number|code|key|#)"
    r"|(?:e-?mail|(?:tele)?phone|passport|nhs)(?:[ _.-]?(?:address|no\.?|number))?|ssn|mrn)"
)
_GENERIC_ID_NAME_REGEX = (
    r"(?:.*[ _.-])?(?:id|uuid|guid|identifier)|id[ _.-].*|household|family|case|sub|ppt"
    r"|(?:school|site|town|class|hospital)[ _.-]?(?:id|no\.?|nr|number)"
)
# Nominal variables that do not identify a person, however many and even their categories are.
_CATEGORY_NAME_REGEX = (
    r"(?:.*[ _.-])?(?:country|state|province|county|region|district|borough|city|species|genus"
    r"|variety|cultivar|breed|brand|colou?r|category|type|industry|sector|occupation|language|team"
    r"|village|treatment|condition|diagnosis|method|task|item|month)"
    r"(?:[ _.-]?(?:name|code|abbr?))?"
)
# What is measured repeatedly, what contains several subjects, and where they are.
_UNIT_NOUN_REGEX = (
    r"animal|rat|mouse|dog|pig|cow|calf|sheep|horse|mare|rabbit|monkey|bird|chick|fish|plant|tree"
    r"|child|kid|infant|baby|pupil|woman|mother|mom|worker|rater|judge|volunteer|speaker|indiv"
    r"|company|airline|farm|store|bank|litter|herd|nest|brood"
)
_GROUP_NOUN_REGEX = (
    r"cluster|psu|school|sch|classroom|teacher|hospital|clinic|cent(?:er|re)|site|institution"
    r"|doctor|physician|community|comm|hh|fam|couple|dyad|pair|plot|batch|cage|pen|tank"
    r"|prof|professor|instructor|interviewer|therapist|ward|lab|neighbou?rhood"
)
_AREA_NOUN_REGEX = r"country|nation|state|province|county|region|district|city|town|village"
# A name such as "distid", but no ordinary word that ends in those letters.
_COMPOUND_ID_NAME_REGEX = (
    r"(?!.*(?:acid|lipid|aid|valid|grid|uid|solid|oid|covid|mid|bid|rapid|brid|otid)$).+id"
)
_IDENTIFIER_SUFFIX_REGEX = r"(?:[ _.-]?(?:id|no\.?|nr|num|number|code|name))?"
# The occasions of a panel, and the parts of a date, that `_TIME_NAME_REGEX` does not match.
_OCCASION_NAME_REGEX = (
    r"(?:visit|wave|occasion|session|round|season|semester|qtr|mo|mon|mnth|wk|doy|yday|fyear)"
    + _IDENTIFIER_SUFFIX_REGEX
)
# A unit in the plural usually measures a length of time, as in "years of schooling".
_DURATION_NAME_REGEX = (
    r"(?:.*[ _.])?(?:second|sec|minute|hour|day|week|month|quarter|year)s(?:[ _.(\[].*)?"
)
# The two components of the time in a diary.
_DAY_NAME_REGEX = rf"(?:.*[ _.])?day{_IDENTIFIER_SUFFIX_REGEX}"
_PROMPT_NAME_REGEX = rf"(?:.*[ _.])?(?:beep|prompt|notification){_IDENTIFIER_SUFFIX_REGEX}"
# The factors of an experiment, which may have one row at each time as a subject does.
_FACTOR_NAME_REGEX = (
    r"(?:.*[ _.-])?(?:treatment|treat|trt|condition|cond|dose|conc|concentration|temp|temperature"
    r"|level|method|task|item|stimulus|variety|type|category|group|depth|hr)(?:[ _.-].*)?"
)
_REGEXES_BY_ROLE = {
    "date": _DATE_NAME_REGEX,
    "timestamp": f"{_DATE_NAME_REGEX}|{_TIMESTAMP_NAME_REGEX}",
    "time": _TIME_NAME_REGEX,
    "id": _ROW_ID_NAME_REGEX,
    "personal_id": _PERSONAL_ID_NAME_REGEX,
    "subject": _SUBJECT_NAME_REGEX,
    "any_id": _GENERIC_ID_NAME_REGEX,
    "unit": f"(?:{_UNIT_NOUN_REGEX}){_IDENTIFIER_SUFFIX_REGEX}",
    "group": f"(?:{_GROUP_NOUN_REGEX}){_IDENTIFIER_SUFFIX_REGEX}|{_COMPOUND_ID_NAME_REGEX}|nr",
    "area": f"(?:{_AREA_NOUN_REGEX}){_IDENTIFIER_SUFFIX_REGEX}",
    "occasion": _OCCASION_NAME_REGEX,
    "any_subject": f"{_PERSONAL_ID_NAME_REGEX}|{_SUBJECT_NAME_REGEX}|{_GENERIC_ID_NAME_REGEX}",
}
_PATTERNS_BY_ROLE = {role: re.compile(pattern) for role, pattern in _REGEXES_BY_ROLE.items()}
# These roles alone identify no row, so they are not part of `_ROW_KEY_NAME_PATTERN`.
_PATTERNS_BY_ROLE |= {
    "category": re.compile(_CATEGORY_NAME_REGEX),
    "factor": re.compile(_FACTOR_NAME_REGEX),
    "person": re.compile(_PERSON_NOUN_REGEX),
    "age": re.compile("age"),
    "duration": re.compile(_DURATION_NAME_REGEX),
    "day": re.compile(_DAY_NAME_REGEX),
    "prompt": re.compile(_PROMPT_NAME_REGEX),
    "any_time": re.compile(
        f"{_DATE_NAME_REGEX}|{_TIME_NAME_REGEX}|{_OCCASION_NAME_REGEX}|{_DAY_NAME_REGEX}"
        f"|{_PROMPT_NAME_REGEX}|age"
    ),
}
_ROW_KEY_NAME_PATTERN = re.compile(
    "|".join([*_REGEXES_BY_ROLE.values(), TRIAL_COLUMN, *TICKER_COLUMN_NAMES, r".*(?:id|close).*"])
)


def normalize_column_name(name: Hashable) -> str:
    """Return ``name`` as stripped lowercase text, which the patterns of known names match."""
    return str(name).strip().lower()


def make_name_resolver(names: Iterable[Hashable]) -> Callable[[str], str | None]:
    """Return a function that maps a text to its match in ``names``, ignoring case and padding.

    >>> list(map(make_name_resolver(["Age", "age", "Sex", 7]), ["age", " sex", "7", "height"]))
    ['age', 'Sex', '7', None]
    """
    exact_names = {str(name) for name in names}
    name_by_key = {name.strip().casefold(): name for name in sorted(exact_names)}
    return lambda text: text if text in exact_names else name_by_key.get(text.strip().casefold())


@lru_cache(maxsize=4096, typed=True)
def matches_role(role: str, name: Hashable) -> bool:
    """Return whether the column ``name`` suggests ``role``, a key of `_PATTERNS_BY_ROLE`.

    >>> matches_role("time", "Time (s)")
    True
    >>> matches_role("id", "userId"), matches_role("id", "response")
    (True, False)
    """
    if role in ("id", "any_id", "any_subject") and re.search("[a-z]I[dD]$", str(name)):
        return True  # Camel case, which normalization would hide.
    return bool(_PATTERNS_BY_ROLE[role].fullmatch(normalize_column_name(name)))


def has_row_key_name(names: Iterable[Hashable]) -> bool:
    """Return whether any of ``names`` may denote an identifier, a time, or a closing price."""
    return any(map(_is_row_key_name, names))


@lru_cache(maxsize=1 << 15)
def _is_row_key_name(name: Hashable) -> bool:
    """Return whether the column ``name`` may denote an identifier, a time, or a closing price.

    This is only a screen: it matches substrings, such as the "id" in "width".
    """
    return isinstance(name, str) and bool(
        _ROW_KEY_NAME_PATTERN.fullmatch(normalize_column_name(name))
    )
