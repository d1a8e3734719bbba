"""The recordings in a folder: which there are, in what order, and which are finished."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import IO

from fragline.client.growing import SETTLE_S, Shape, stamp_of
from fragline.resources import ContentPiece

_VIDEO = "mp4 m4v mov 3gp ts mts m2ts mkv webm avi flv mpg mpeg asf wmv dav ismv h264 h265 264 265"
_AUDIO = "m4a isma wav flac mp3 aac ogg opus"
SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_VIDEO} {_AUDIO}".split())

_NOT_RECORDINGS = ("$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle")
_SAMPLE_BYTES = 64 << 10
_SAMPLE_COUNT = 16


@dataclass
class Found:
    """A file as it has been since `since_s`."""

    path: Path
    stamp: tuple[int, int, int]
    since_s: float
    has_changed: bool = False  # under our eyes
    has_grown: bool = False
    shape: Shape | None = None  # read only of those that are yet to be dealt with
    is_done: bool = False

    @property
    def age_s(self) -> float:
        return time.time() - self.stamp[1] / 1e9

    def is_finished(self, idle_s: float) -> bool:
        """A file's own age is believed only until it is seen to change: cameras' clocks are off."""
        looks_complete = self.shape is not None and self.shape.looks_complete
        is_likely = looks_complete or (self.age_s >= idle_s and not self.has_changed)
        return time.monotonic() - self.since_s >= (min(SETTLE_S, idle_s) if is_likely else idle_s)

    @property
    def quiet_s(self) -> float:
        return max(self.age_s * (not self.has_changed), time.monotonic() - self.since_s)

    def is_unchanged(self) -> bool:
        with suppress(OSError):
            return stamp_of(self.path.stat()) == self.stamp
        return False


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.found: dict[Path, Found] = {}

    def look(self) -> None:
        before, self.found = self.found, {}
        for path, status in _recordings(self.root):
            stamp, known = stamp_of(status), before.get(path)
            if known and known.stamp == stamp:
                self.found[path] = known
            else:
                has_grown = known is not None and stamp[0] > known.stamp[0]
                self.found[path] = Found(path, stamp, time.monotonic(), bool(known), has_grown)


def _recordings(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [n for n in subfolders if n[0] != "." and n not in _NOT_RECORDINGS]
        for name in names:
            path = Path(folder, name)
            if name[0] != "." and path.suffix.lower() in SUFFIXES:
                with suppress(OSError):  # a camera removes its oldest at any time
                    if S_ISREG((status := path.stat()).st_mode) and status.st_size:
                        yield path, status


def in_order(recordings: Sequence[Found]) -> list[Found]:
    """By the creation times in them if all have one, as a copy may have lost the files' own."""
    created_s = {each.path: each.shape.created_s if each.shape else 0 for each in recordings}
    are_dated = all(created_s.values())
    return sorted(recordings, key=lambda r: (created_s[r.path] * are_dated, r.stamp[1], r.path))


def head_of(file: IO[bytes], byte_count: int = _SAMPLE_BYTES) -> tuple[int, str]:
    head = os.pread(file.fileno(), byte_count, 0)
    return len(head), hashlib.sha256(head).hexdigest()


def fingerprint_of(file: IO[bytes]) -> str:
    """Knows a recording under any name, without reading a whole card after each change."""
    size = os.fstat(file.fileno()).st_size
    digest = hashlib.sha256(str(size).encode())
    for number in range(_SAMPLE_COUNT):
        offset = max(0, size - _SAMPLE_BYTES) * number // (_SAMPLE_COUNT - 1)
        digest.update(os.pread(file.fileno(), _SAMPLE_BYTES, offset))
    return digest.hexdigest()


def differing_pieces(file: IO[bytes], pieces: Sequence[ContentPiece]) -> set[int]:
    """Their numbers, by the SHA-256 of every byte. Bytes past the last count as one more."""
    differing = set()
    file.seek(0)
    for number, piece in enumerate(pieces):
        digest, left = hashlib.sha256(), piece["byte_size"]
        while left and (chunk := file.read(min(left, 1 << 20))):
            digest.update(chunk)
            left -= len(chunk)
        if digest.hexdigest() != piece["sha256"]:
            differing.add(number)
    return differing | {len(pieces)} if file.read(1) else differing
