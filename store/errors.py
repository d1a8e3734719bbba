"""Trouble with what the store stands on, as opposed to trouble with a request."""

from fragline.errors import FraglineError


class StoreUnavailableError(FraglineError):
    """The database, the disk or a service does not answer. The same call may work later."""


class BlobMissingError(FraglineError):
    """A row names bytes that are not there, or not all there."""


class SetupError(FraglineError):
    """The server cannot start. The message names the setting to change."""
