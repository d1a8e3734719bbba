"""Makes writes to a local disk durable, and names the ways in which they fail."""

import errno
import fcntl
import os
import sys
from pathlib import Path

from store.errors import StorageFullError, StoreUnavailableError


def sync_to_drive(descriptor: int) -> None:
    """Return once the file is on the drive. On macOS, `fsync` leaves it in the drive's cache."""
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fsync(descriptor)


def sync_data(descriptor: int) -> None:
    """Return once the file's bytes and size are on the drive, if not its times."""
    if sys.platform == "linux":
        os.fdatasync(descriptor)
    else:
        sync_to_drive(descriptor)


def begin_syncing(descriptor: int, offset: int, size: int) -> None:
    """Send bytes on their way to the drive. Linux does that for this advice, and does not wait."""
    if sys.platform == "linux":
        os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_DONTNEED)


def sync_folder(folder: Path | str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync_to_drive(descriptor)
    finally:
        os.close(descriptor)


def disk_error(what: str, error: OSError) -> StoreUnavailableError:
    """Return the store's error for a failure of `what`, such as "The media folder"."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StorageFullError(f"{what} is full: {error.strerror}.")
    return StoreUnavailableError(f"{what} failed: {error.strerror}.")
