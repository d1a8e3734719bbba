"""Tells trouble with PostgreSQL, which passes, from a fault in a transaction function."""

from collections.abc import Iterator
from contextlib import contextmanager

import asyncpg
from sqlalchemy import exc

from store.errors import SetupError, StorageFullError, StoreUnavailableError, one_line

_FROM_THE_DRIVER = (
    exc.DBAPIError,
    exc.TimeoutError,
    exc.PendingRollbackError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
)
# SQLSTATE classes: connection, transaction state (as on a standby), login, no such database,
# resources, locks, shutdown, system and internal errors.
_PASSING = ("08", "25", "28", "3D", "53", "55", "57", "58", "XX")
_ROLLED_BACK = "40"
_DISK_FULL = "53100"


class ConflictError(StoreUnavailableError):
    """It was rolled back to break a deadlock, and can be run again."""


@contextmanager
def as_unavailable() -> Iterator[None]:
    try:
        yield
    except _FROM_THE_DRIVER as error:
        state = getattr(getattr(error, "orig", error), "sqlstate", None)
        if state and not state.startswith((*_PASSING, _ROLLED_BACK)):
            raise
        if state == _DISK_FULL:
            raise StorageFullError("PostgreSQL's disk is full.") from error
        kind = ConflictError if state and state.startswith(_ROLLED_BACK) else StoreUnavailableError
        raise kind(f"PostgreSQL failed: {_cause(error)}.") from error


@contextmanager
def as_setup_error() -> Iterator[None]:
    try:
        yield
    except _FROM_THE_DRIVER as error:
        message = f"Cannot use PostgreSQL: {_cause(error)}. Check FRAGLINE_DATABASE_URL."
        raise SetupError(message) from error
    except (ValueError, OverflowError):  # whose text may quote the password
        raise SetupError(
            "FRAGLINE_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:5432/NAME, with "
            "signs in the password percent-encoded."
        ) from None


def _cause(error: BaseException) -> str:
    while isinstance(error, exc.DBAPIError) and error.orig:
        error = error.orig.__cause__ or error.orig
    return "all connections are busy" if isinstance(error, exc.TimeoutError) else one_line(error)
