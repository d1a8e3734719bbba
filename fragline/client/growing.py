"""Reads a file that a camera may still be writing, or may write over."""

import glob
import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_IWUSR
from typing import IO, Any, NamedTuple, cast

from fragline.errors import MediaError, Refusal
from fragline.mp4.boxes import FIRST_BOXES, MAX_HEADER_BOX_BYTES, box_at, read_header
from fragline.mp4.movie import read_movie

IDLE_S = 15.0  # without growth, after which a recording counts as finished
SETTLE_S = 2.0  # the same for one that looks complete: some cameras keep theirs so all along
LONGEST_PAUSE_S = 600.0  # of a writer that is seen to have it open still

_POLL_S = 0.25
_SAMPLE_BYTES = 4096
_MOST_BOXES = 64
_TRANSPORT_STREAM = re.compile(rb"G.{187}G|.{4}G.{191}G", re.DOTALL)


class OverwrittenError(MediaError):
    """What has been read is no longer in the file."""


class Shape(NamedTuple):
    grows_at_end: bool = False  # other formats go back to their header when they are closed
    looks_complete: bool = False
    created_s: int = 0


def stamp_of(status: os.stat_result) -> tuple[int, int, int]:
    """It changes with every write, even one that keeps the size and sets the time back."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def has_writer(descriptor: int) -> bool:
    """As far as Linux shows this user. ffmpeg at a low rate writes only once in a long while."""
    status = os.fstat(descriptor)
    for link in glob.iglob("/proc/[0-9]*/fd/*"):  # noqa: PTH207, as it passes over what is hidden
        with suppress(OSError):
            if os.lstat(link).st_mode & S_IWUSR and os.path.samestat(Path(link).stat(), status):
                return True
    return False


def _has_ended(descriptor: int, quiet_s: float, needed_s: float) -> bool:
    is_paused = needed_s and needed_s <= quiet_s < LONGEST_PAUSE_S and has_writer(descriptor)
    return quiet_s >= needed_s and not is_paused


def shape_of(descriptor: int) -> Shape:
    size = os.fstat(descriptor).st_size
    tail = os.pread(descriptor, _SAMPLE_BYTES, max(0, size - _SAMPLE_BYTES))
    is_preallocated = not tail.strip(b"\0")  # so its size says nothing of how much is written
    head = os.pread(descriptor, _SAMPLE_BYTES, 0)
    if head[4:8].decode("latin-1") not in FIRST_BOXES:
        return Shape(bool(_TRANSPORT_STREAM.match(head)) and not is_preallocated)
    offset, kinds, created_s = 0, set(), 0
    with suppress(Refusal):
        for _ in range(_MOST_BOXES):
            header = read_header(os.pread(descriptor, 16, offset), 0, offset)
            if header is None or not 0 < header.size <= size - offset:
                break
            if header.type == "moov" and header.size <= MAX_HEADER_BOX_BYTES:
                movie = read_movie(box_at(os.pread(descriptor, header.size, offset), offset), 256)
                if movie.is_fragmented:
                    return Shape(not is_preallocated, _ends_in_index(tail), movie.created_s)
                created_s = movie.created_s
            kinds.add(header.type)
            offset += header.size
    return Shape(False, offset == size and {"moov", "mdat"} <= kinds, created_s)


def _ends_in_index(tail: bytes) -> bool:
    """Which a muxer writes last, when it closes a fragmented file."""
    return tail[-16:-8] == b"\0\0\0\x10mfro"


@contextmanager
def open_followed(path: Path, idle_s: float) -> Iterator[IO[bytes]]:
    """As it grows, if its format allows that, or else once it is finished."""
    with path.open("rb", buffering=0) as file:
        stamp, changed_s = None, 0.0
        while not (shape := shape_of(file.fileno())).grows_at_end:
            if (now := stamp_of(os.fstat(file.fileno()))) != stamp:
                stamp, changed_s = now, time.monotonic()
            needed_s = min(SETTLE_S, idle_s) if shape.looks_complete else idle_s
            if _has_ended(file.fileno(), time.monotonic() - changed_s, needed_s):
                yield file
                return
            time.sleep(_POLL_S)
        yield cast(IO[bytes], GrowingFile(file, idle_s))


class GrowingFile(io.RawIOBase):
    """Reads as a pipe does. It ends once the file has not grown for `idle_s`, or is closed off."""

    def __init__(self, file: IO[bytes], idle_s: float) -> None:
        self.name = file.name
        self._descriptor = file.fileno()
        self._idle_s = idle_s
        self._position = 0
        self._has_ended = False
        self._last = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        started_s = time.monotonic()
        while not self._has_ended:
            data = os.pread(self._descriptor, len(buffer), self._position)
            # After the read, so that bytes of another recording are never passed on.
            last_at = self._position - len(self._last)
            if os.pread(self._descriptor, len(self._last), last_at) != self._last:
                raise OverwrittenError(f"{self.name} was written over while it was being read.")
            if data:
                buffer[: len(data)] = data
                self._position += len(data)
                self._last = (self._last + data[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:]
                return len(data)
            quiet = (self._descriptor, time.monotonic() - started_s, self._idle_s)
            self._has_ended = _ends_in_index(self._last) or (
                _has_ended(*quiet) and os.fstat(self._descriptor).st_size <= self._position
            )
            time.sleep(0 if self._has_ended else _POLL_S)
        return 0
