"""Tells trouble with SQLite's files, which passes, from a fault in one statement."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from store.disk.room import Room
from store.errors import StoreUnavailableError

# SQLite reports a full disk as an I/O error too, such as when it cannot grow its shared memory.
_MAYBE_FULL = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_OF_STORAGE = (
    *_MAYBE_FULL,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
)


def is_of_storage(error: BaseException) -> bool:
    return _primary_code(error) in _OF_STORAGE


def is_busy(error: BaseException) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_BUSY


def is_out_of_room(error: BaseException, room: Room) -> bool:
    code = _primary_code(error)
    return code == sqlite3.SQLITE_FULL or (code in _MAYBE_FULL and room.is_exhausted)


@contextmanager
def as_unavailable() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or is_of_storage(error)):
            raise
        cause = getattr(error, "orig", error)
        raise StoreUnavailableError(f"The database failed: {cause}.") from error


def _primary_code(error: BaseException) -> int:
    """Return SQLite's result code without its extension, or 0 for any other error."""
    return int(getattr(getattr(error, "orig", error), "sqlite_errorcode", 0)) & 0xFF
