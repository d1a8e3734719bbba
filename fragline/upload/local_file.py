"""What can be learned of a file on this machine: its bytes, its changes and its writers."""

import glob
import hashlib
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from stat import S_IWUSR

from fragline.errors import MediaError

SAMPLE_BYTES = 64 << 10

_SAMPLE_COUNT = 16
_one_read_at_a_time = threading.Lock()

Stamp = tuple[int, int, int]


class OverwrittenError(MediaError):
    """What has been read is no longer in the file."""


def read_at(descriptor: int, offset: int, count: int) -> bytes:
    """Read from an offset. It moves the descriptor's position, as Windows has no `pread`."""
    with _one_read_at_a_time:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, count)


def stamp_of(status: os.stat_result) -> Stamp:
    """Return a value that every write changes, even one that keeps the size and the time."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def fingerprint_of(descriptor: int) -> str:
    """Return a hash by which a recording is known under any name, without reading all of it."""
    size = os.fstat(descriptor).st_size
    digest = hashlib.sha256(str(size).encode())
    for number in range(_SAMPLE_COUNT):
        offset = max(0, size - SAMPLE_BYTES) * number // (_SAMPLE_COUNT - 1)
        digest.update(read_at(descriptor, offset, SAMPLE_BYTES))
    return digest.hexdigest()


class ChangeWatch:
    """Notices that a file which is taken to be finished is written to after all."""

    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor, self._name = descriptor, name
        self._stamp = stamp_of(os.fstat(descriptor))
        self._fingerprint = self._sample()

    def check(self) -> None:
        """Call after each read, so that no byte of another recording is passed on."""
        before, stamp = self._stamp, stamp_of(os.fstat(self._descriptor))
        # A rename changes the last of the three times too, and none of the bytes.
        if stamp == before or (stamp[:2] == before[:2] and self._sample() == self._fingerprint):
            self._stamp = stamp
        elif stamp[0] > before[0]:
            advice = "To send a recording that is still being written, use --follow."
            raise OverwrittenError(f"{self._name} grew while it was being read. {advice}")
        else:
            how = "cut short or written over"
            raise OverwrittenError(f"{self._name} was {how} while it was being read.")

    def _sample(self) -> str:
        position = os.lseek(self._descriptor, 0, os.SEEK_CUR)
        fingerprint = fingerprint_of(self._descriptor)
        os.lseek(self._descriptor, position, os.SEEK_SET)
        return fingerprint


def has_writer(descriptor: int) -> bool | None:
    """Return whether a process on this machine has the file open to write, or None if unknown."""
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        # Linux refuses a read lease while there is a writer, even one in another container.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end this process
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:  # a lease takes the file's owner, or CAP_LEASE
        return _is_listed_as_written(os.fstat(descriptor)) or None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _is_listed_as_written(status: os.stat_result) -> bool:
    for link in glob.iglob("/proc/[0-9]*/fd/*"):  # noqa: PTH207, as it passes over what is hidden
        with suppress(OSError):
            if os.lstat(link).st_mode & S_IWUSR and os.path.samestat(Path(link).stat(), status):
                return True
    return False
