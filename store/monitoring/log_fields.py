"""The ids that a log line carries beside its message."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from logging import LogRecord
from types import MappingProxyType

_current = ContextVar[Mapping[str, object]]("log_fields", default=MappingProxyType({}))


@contextmanager
def logging_about(**fields: object) -> Iterator[None]:
    """Add fields to every log line from inside, and from the tasks that start there."""
    token = _current.set({**_current.get(), **fields})
    try:
        yield
    finally:
        _current.reset(token)


def about(**fields: object) -> dict[str, object]:
    """Return fields as one log line's `extra`."""
    return {"about": fields}


def fields_of(record: LogRecord) -> dict[str, object]:
    fields = {**_current.get(), **getattr(record, "about", {})}
    return {name: value for name, value in fields.items() if value is not None}
