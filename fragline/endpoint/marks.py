"""`@fragline.step`, which marks a function or a class as one that python steps may name."""

import re
from collections.abc import Callable
from typing import Any, TypeVar, overload

from fragline.definitions.step_types import FUNCTION_PATTERN

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__fragline_step__"


@overload
def step(function: F, /, *, name: str | None = None) -> F: ...
@overload
def step(*, name: str | None = None) -> Callable[[F], F]: ...
def step(function: Any = None, /, *, name: str | None = None) -> Any:
    """Offer a function of `work`, or a class whose instances are one, by its name or by `name`."""
    if function is None:
        return lambda marked: step(marked, name=name)
    name = name or getattr(function, "__name__", "")
    if not re.fullmatch(FUNCTION_PATTERN, name):
        raise ValueError(f"{name!r} cannot name a step. Give name=, in ASCII and with no spaces.")
    setattr(function, _MARK, name)
    return function


def name_of(value: object) -> str | None:
    """Return the name that a value itself is offered by. A subclass does not inherit one."""
    name = getattr(value, "__dict__", {}).get(_MARK) if callable(value) else None
    return name if isinstance(name, str) else None
