"""The recordings in a folder: which there are, in what order, and which are finished."""

import asyncio
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC
from pathlib import Path
from stat import S_ISREG
from typing import IO

from fragline.cards.names import Named, weight_of
from fragline.cards.sidecars import Sidecars
from fragline.resources import ContentPiece
from fragline.sync.card import Card
from fragline.upload.growing import LONGEST_PAUSE_S, EndJudge, Shape, shape_of
from fragline.upload.local_file import SAMPLE_BYTES, Stamp, has_writer, read_at, stamp_of

_VIDEO = "mp4 m4v mov 3gp ts mts m2ts mkv webm avi flv mpg mpeg asf wmv dav ismv 360"
_RAW_VIDEO = "h264 h265 264 265"
_AUDIO = "m4a isma wav flac mp3 aac ogg opus"
SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_VIDEO} {_RAW_VIDEO} {_AUDIO}".split())

LEAST_PAUSE_S = 0.5

_NOT_RECORDINGS = ("$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle")
_READ_BYTES = 1 << 20
_FROM_1904_TO_1970_S = 2_082_844_800
_LONGEST_OPEN_S = 86_400  # on NFS, every file may seem to have a writer


@dataclass
class Found:
    """A file as it has been since `since_s`."""

    path: Path
    stamp: Stamp
    since_s: float
    judge: EndJudge
    has_changed: bool = False  # under our eyes
    has_grown: bool = False
    before: "Found | None" = None  # as it was when it was last inspected
    shape: Shape | None = None  # read only of those that are yet to be dealt with
    middle: bytes | None = None
    was_sent: bool = False
    is_done: bool = False
    is_kept: bool = False  # for as long as this sync runs
    is_asked_for: bool = False  # whole, as no excerpt can be cut from it
    has_overtaken: bool = False
    put_off_in: str | None = None  # the month whose budget has no room for it
    named: Named = field(default_factory=Named)
    sidecars: dict[Path, Stamp] = field(default_factory=dict)

    @property
    def quiet_s(self) -> float:
        """Return for how long the file has not changed."""
        # A file's own age is believed only until it is seen to change: cameras' clocks are off.
        age_s = 0 if self.has_changed else time.time() - self.stamp[1] / 1e9
        return max(age_s, time.monotonic() - self.since_s)

    @property
    def looks_complete(self) -> bool:
        return self.shape is not None and self.shape.looks_complete

    @property
    def has_settled(self) -> bool:
        """Return whether it has stood still for long enough to ask if it is finished."""
        is_watched = time.monotonic() - self.since_s >= self.judge.least_quiet_s(True)
        return is_watched and self.quiet_s >= self.judge.least_quiet_s(self.looks_complete)

    def may_be_open(self, descriptor: int) -> bool:
        """Return whether a camera could go on writing into it, as it may after a pause."""
        is_closed_off = self.looks_complete and not self.judge.has_resumed
        if not (is_closed_off or self.quiet_s >= LONGEST_PAUSE_S):
            return True
        return self.quiet_s < _LONGEST_OPEN_S and bool(has_writer(descriptor))

    def is_unchanged(self) -> bool:
        with suppress(OSError):
            return stamp_of(self.path.stat()) == self.stamp
        return False

    def changed_to(self, stamp: Stamp) -> "Found":
        earlier = replace(self, before=None) if self.middle else self.before
        judge, has_grown = EndJudge(self.judge.idle_s), stamp[0] > self.stamp[0]
        changed = Found(self.path, stamp, time.monotonic(), judge, True, has_grown, earlier)
        return replace(changed, named=self.named, is_asked_for=self.is_asked_for)

    def inspect(self, descriptor: int) -> None:
        """Read its shape, and whether it goes on from what it was or is another recording."""
        self.shape, before = shape_of(descriptor), self.before
        self.middle = _middle_of(descriptor, self.stamp[0])
        if before and before.middle == _middle_of(descriptor, before.stamp[0]):
            has_resumed = self.has_grown and (before.was_sent or before.looks_complete)
            self.judge = replace(before.judge, has_resumed=before.judge.has_resumed or has_resumed)
        if self.has_grown:
            self.judge.note_growth(descriptor)


def _middle_of(descriptor: int, size: int) -> bytes:
    return hashlib.sha256(read_at(descriptor, size // 2, min(size // 2, SAMPLE_BYTES))).digest()


class Folder:
    def __init__(self, card: Card, idle_s: float | None) -> None:
        self.card = card
        self.found: dict[Path, Found] = {}
        self.passed_over: dict[Path, Stamp] = {}  # neither recordings, nor sidecars of one
        self._idle_s = idle_s
        self._looking, self._look_due_s = asyncio.Lock(), float("-inf")

    async def refresh(self) -> None:
        """Look again, unless that would take over a tenth of the time."""
        async with self._looking:
            if (started_s := time.monotonic()) >= self._look_due_s:
                await asyncio.to_thread(self.look)
                self._look_due_s = started_s + max(
                    LEAST_PAUSE_S, 11 * (time.monotonic() - started_s)
                )

    def look(self) -> None:
        found, passed_over = dict[Path, Found](), dict[Path, Stamp]()
        for stamps in _folders(self.card.root):
            by_name = {path.name: path for path in stamps}
            sidecars, others = Sidecars(by_name), dict(stamps)
            for path, stamp in stamps.items():
                if path.suffix.lower() in SUFFIXES:
                    found[path] = known = self._as_now(path, stamp)
                    beside = {by_name[n]: stamps[by_name[n]] for n in sidecars.of(path.name)}
                    if beside != known.sidecars:
                        known.is_done, known.sidecars = False, beside
                    for each in (path, *beside):
                        others.pop(each, None)
            passed_over |= others
        if found.keys() != self.found.keys():
            self.card.note_names(each.named for each in found.values())
        self.found, self.passed_over = found, passed_over

    def _as_now(self, path: Path, stamp: Stamp) -> Found:
        if known := self.found.get(path):
            return known if known.stamp == stamp else known.changed_to(stamp)
        judge = EndJudge(self._idle_s)
        return Found(path, stamp, time.monotonic(), judge, named=self.card.named(path))


def _folders(root: Path) -> Iterator[dict[Path, Stamp]]:
    """Yield each folder's files, bar those that are hidden or empty."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [n for n in subfolders if n[0] != "." and n not in _NOT_RECORDINGS]
        stamps = {}
        for path in (Path(folder, name) for name in names if name[0] != "."):
            with suppress(OSError):  # a camera removes its oldest at any time
                if S_ISREG((status := path.stat()).st_mode) and status.st_size:
                    stamps[path] = stamp_of(status)
        yield stamps


def in_order(recordings: Sequence[Found], is_newest_first: bool = False) -> list[Found]:
    """Sort by the times in their names or headers, as a copy may have lost the files' own."""
    named_s = {
        r.path: r.named.time.replace(tzinfo=UTC).timestamp() for r in recordings if r.named.time
    }
    began_s = {r.path: named_s.get(r.path) or _created_s(r) for r in recordings}
    are_dated, sign = all(began_s.values()), -1 if is_newest_first else 1

    def place_of(found: Found) -> tuple[object, ...]:
        # The front camera has the GPS that the others use. Of two copies, an event's says more.
        first = (found.named.camera != "front", -weight_of(found.named.kind))
        return (sign * began_s[found.path], *first) * are_dated, sign * found.stamp[1], found.path

    return sorted(recordings, key=place_of)


def _created_s(found: Found) -> int:
    created_s = found.shape.created_s if found.shape else 0
    return created_s - _FROM_1904_TO_1970_S * (created_s > _FROM_1904_TO_1970_S)


def head_of(file: IO[bytes], byte_count: int = SAMPLE_BYTES) -> tuple[int, str]:
    head = read_at(file.fileno(), 0, byte_count)
    return len(head), hashlib.sha256(head).hexdigest()


def sha256_of(file: IO[bytes], span: range) -> str:
    digest, offset = hashlib.sha256(), span.start
    while chunk := read_at(file.fileno(), offset, min(span.stop - offset, _READ_BYTES)):
        digest.update(chunk)
        offset += len(chunk)
    return digest.hexdigest()


def differing_pieces(file: IO[bytes], pieces: Sequence[ContentPiece]) -> set[int]:
    """Return the numbers of the pieces whose SHA-256 differs. Bytes past the last are one more."""
    differing, offset = set(), 0
    for number, piece in enumerate(pieces):
        if sha256_of(file, range(offset, offset + piece["byte_size"])) != piece["sha256"]:
            differing.add(number)
        offset += piece["byte_size"]
    return differing | {len(pieces)} if read_at(file.fileno(), offset, 1) else differing
