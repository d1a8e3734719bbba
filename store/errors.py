"""Trouble with what the store stands on, as opposed to trouble with a request."""

from fragline.errors import FraglineError


class StoreUnavailableError(FraglineError):
    """The database, the disk or a service does not answer. The same call may work later."""


class StorageFullError(StoreUnavailableError):
    """A disk or a service has no room for these bytes. The same call works once there is some."""


class BlobMissingError(FraglineError):
    """A row names bytes that are not there, or not all there."""


class SetupError(FraglineError):
    """The server cannot start. The message names the setting to change."""


def one_line(cause: object) -> str:
    """Return what a library or a service said, to go inside a sentence."""
    if isinstance(cause, ConnectionRefusedError):
        return "nothing listens at its address"
    silent = "no answer in time" if isinstance(cause, TimeoutError) else type(cause).__name__
    return " ".join(str(cause).split())[:300].rstrip(".") or silent
