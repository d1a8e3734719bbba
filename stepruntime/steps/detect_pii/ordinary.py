"""Tells the numbers of ordinary talk from dictated ones: amounts, times, dates and counting."""

import re
from collections.abc import Sequence
from itertools import pairwise

from stepruntime.steps.detect_pii.tokens import vocabulary

CURRENCIES = vocabulary("$ € £ ¥ ₹")
UNITS = CURRENCIES | vocabulary(
    "% ° percent dollars dollar cents euros euro pounds yen bucks miles mile mph km kph kmh"
    " kilometers kilometres meters metres feet foot inches yards kg kilos kilograms grams tons"
    " tonnes liters litres gallons degrees rpm psi volts watts seconds minutes hours days weeks"
    " months years pm people times points views bytes thousand million billion st nd rd th"
)

_YEAR = r"(1[5-9]|20)\d\d"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_SPOKEN_YEAR = r"(1[5-9]|20) (\d\d|0 \d)"
_ANY_YEAR = rf"({_YEAR}|{_SPOKEN_YEAR})"
_DATES = re.compile(
    rf"{_YEAR}( {_YEAR})*|{_ANY_YEAR} {_ANY_YEAR}|({_DAY} ){{1,2}}{_YEAR}|{_YEAR} {_DAY} {_DAY}"
)
_AMOUNT = re.compile(r"\d{1,3}(,\d{3}){1,2}(\.\d\d?)?|\d{1,3}(\.\d{3}){2}|\d{1,2}\.\d+|\d+\.\d\d?")
_MAX_GROUPS = 200  # a longer list is matched unread, which keeps the work per run small


def is_ordinary(groups: Sequence[str], written: str) -> bool:
    """Return whether a run of digits is an ordinary number, and nothing private."""
    # `written` is the run with its signs, and a space only after a sign that ends a word.
    if len(groups) > _MAX_GROUPS or any(len(group) > 12 for group in groups):
        return False
    return bool(
        _DATES.fullmatch(" ".join(groups))
        or _AMOUNT.fullmatch(written)
        or _is_counting(groups)
        or _is_round(groups)
    )


def _is_counting(groups: Sequence[str]) -> bool:
    steps = {int(after) - int(before) for before, after in pairwise(groups)}
    return len(groups) >= 3 and len(steps) == 1 and steps != {0}


def _is_round(groups: Sequence[str]) -> bool:
    if len(groups) == 1 or groups[-1] == "000":
        return "".join(groups).endswith("00000")
    return all(group[0] != "0" and group.endswith("0") for group in groups)
