"""Reads a file that a camera may still be writing, or may write over."""

import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from fragline.errors import Refusal
from fragline.mp4.boxes import FIRST_BOXES, MAX_HEADER_BOX_BYTES, box_at, read_header
from fragline.mp4.cameras import read_cameras
from fragline.upload.local_file import OverwrittenError, has_writer, read_at, stamp_of

IDLE_S = 15.0  # without growth, after which a recording that is known to be closed is finished
SETTLE_S = 2.0  # the same for one that looks complete: some cameras keep theirs so all along
LONGEST_PAUSE_S = 600.0  # of a writer. ffmpeg at a low rate writes only once in a long while.

_POLL_S = 0.25
_SAMPLE_BYTES = 4096
_MOST_BOXES = 64
_TRANSPORT_STREAM = re.compile(rb"G.{187}G|.{4}G.{191}G", re.DOTALL)


class Shape(NamedTuple):
    grows_at_end: bool = False  # other formats go back to their header when they are closed
    looks_complete: bool = False
    created_s: int = 0


@dataclass
class EndJudge:
    """Tells a recording that is finished from one whose writer has paused."""

    idle_s: float | None = None  # the user's word for the longest pause
    has_grown: bool = False
    was_seen_open: bool = False
    has_resumed: bool = False  # after it had seemed finished

    def note_growth(self, descriptor: int) -> None:
        if not self.has_grown:
            self.was_seen_open |= bool(has_writer(descriptor))
        self.has_grown = True

    def least_quiet_s(self, looks_complete: bool) -> float:
        idle_s = IDLE_S if self.idle_s is None else self.idle_s
        return min(SETTLE_S, idle_s) if looks_complete else idle_s

    def has_ended(self, descriptor: int, quiet_s: float, looks_complete: bool) -> bool:
        if quiet_s < self.least_quiet_s(looks_complete):
            return False
        if quiet_s >= LONGEST_PAUSE_S or self.idle_s == 0:
            return True
        if is_open := has_writer(descriptor):
            self.was_seen_open = True
            return False
        # What grew with no writer in sight has one on another machine, or one that opens it anew.
        is_closed = is_open is False and (self.was_seen_open or not self.has_grown)
        return not self.has_resumed and (is_closed or looks_complete or self.idle_s is not None)


def shape_of(descriptor: int) -> Shape:
    size = os.fstat(descriptor).st_size
    tail = read_at(descriptor, max(0, size - _SAMPLE_BYTES), _SAMPLE_BYTES)
    is_preallocated = not tail.strip(b"\0")  # so its size says nothing of how much is written
    head = read_at(descriptor, 0, _SAMPLE_BYTES)
    if head[4:8].decode("latin-1") not in FIRST_BOXES:
        return Shape(bool(_TRANSPORT_STREAM.match(head)) and not is_preallocated)
    offset, kinds, created_s = 0, set(), 0
    with suppress(Refusal):
        for _ in range(_MOST_BOXES):
            header = read_header(read_at(descriptor, offset, 16), 0, offset)
            if header is None or not 0 < header.size <= size - offset:
                break
            if header.type == "moov" and header.size <= MAX_HEADER_BOX_BYTES:
                moov = box_at(read_at(descriptor, offset, header.size), offset)
                created_s = read_cameras(moov).movies[0].created_s
                if moov.find("mvex"):
                    return Shape(not is_preallocated, _ends_in_index(tail), created_s)
            kinds.add(header.type)
            offset += header.size
    return Shape(False, offset == size and {"moov", "mdat"} <= kinds, created_s)


def _ends_in_index(tail: bytes) -> bool:
    """Return whether a file ends in the index that a muxer writes when it closes one."""
    return tail[-16:-8] == b"\0\0\0\x10mfro"


@contextmanager
def open_followed(path: Path, judge: EndJudge) -> Iterator[IO[bytes]]:
    """Open a file as it grows, if its format allows that, or else once it is finished."""
    with path.open("rb", buffering=0) as file:
        stamp, changed_s = stamp_of(os.fstat(file.fileno())), time.monotonic()
        while not (shape := shape_of(file.fileno())).grows_at_end:
            if (now := stamp_of(os.fstat(file.fileno()))) != stamp:
                stamp, changed_s = now, time.monotonic()
                judge.note_growth(file.fileno())
            if judge.has_ended(file.fileno(), time.monotonic() - changed_s, shape.looks_complete):
                file.seek(0)
                yield file
                return
            time.sleep(_POLL_S)
        yield cast(IO[bytes], GrowingFile(file, judge))


class GrowingFile(io.RawIOBase):
    """Reads as a pipe does. It ends once the judge finds it finished, or it is closed off."""

    def __init__(self, file: IO[bytes], judge: EndJudge) -> None:
        self.name = file.name
        self.descriptor = file.fileno()
        self._judge = judge
        self._first_size = os.fstat(self.descriptor).st_size
        self._position = 0
        self._has_ended = False
        self._last = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        started_s = time.monotonic()
        while not self._has_ended:
            data = read_at(self.descriptor, self._position, len(buffer))
            # After the read, so that bytes of another recording are never passed on.
            last_at = self._position - len(self._last)
            if read_at(self.descriptor, last_at, len(self._last)) != self._last:
                raise OverwrittenError(f"{self.name} was written over while it was being read.")
            if data:
                buffer[: len(data)] = data
                self._position += len(data)
                self._last = (self._last + data[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:]
                if self._position > self._first_size:
                    self._judge.note_growth(self.descriptor)
                return len(data)
            quiet = (self.descriptor, time.monotonic() - started_s, False)
            self._has_ended = _ends_in_index(self._last) or (
                self._judge.has_ended(*quiet)
                and os.fstat(self.descriptor).st_size <= self._position
            )
            time.sleep(0 if self._has_ended else _POLL_S)
        return 0
