"""A row that a statement gave."""

from collections import namedtuple
from functools import cache
from typing import TYPE_CHECKING, Any


class Record(tuple[Any, ...]):
    """A named tuple of its statement's columns."""

    __slots__ = ()
    _fields: tuple[str, ...]

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def _asdict(self) -> dict[str, Any]: ...


@cache
def record_type(names: tuple[str, ...]) -> type[Record]:
    named = namedtuple("Record", names, rename=True)  # type: ignore[misc]
    return type("Record", (named, Record), {"__slots__": ()})
