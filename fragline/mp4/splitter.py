"""Finds where the init and each fragment end, in a fragmented MP4 that arrives as plain bytes.

It asks for the few bytes that it needs, and passes over sample data. Its state is a few numbers,
so an upload can stop anywhere and go on in another process.
"""

from dataclasses import dataclass
from typing import Self

from fragline.errors import Refusal
from fragline.mp4.boxes import (
    FIRST_BOXES,
    MAX_HEADER_BOX_BYTES,
    Header,
    box_at,
    check_top_level,
    invalid,
    read_header,
)
from fragline.mp4.cameras import read_cameras
from fragline.mp4.movie import Movie, read_movie
from fragline.mp4.verify import MAX_BODY_BYTES, moov_runs, read_new_moof

_MOST_BOXES = 10_000  # in one piece
_HEADER_BYTES, _LONG_HEADER_BYTES = 8, 16


class AnotherInitError(Refusal):
    """A second recording begins, at the splitter's `offset`."""


@dataclass(slots=True)
class Splitter:
    """A piece is the init, or a `moof` with its samples and the boxes before it."""

    start: int = 0  # of the piece in the making
    offset: int = 0  # of the next box
    wanted_bytes: int = _HEADER_BYTES  # of that box; none once the piece is known to end there
    has_init: bool = False
    init_until: int | None = None  # where the samples of the `moov` end, once it has been read
    missing_bytes: int | None = None  # of the samples of the `moof` that has been read
    sample_count: int = 0  # of that `moof`
    box_count: int = 0

    @classmethod
    def at(cls, offset: int, has_init: bool) -> Self:
        return cls(offset, offset, has_init=has_init)

    @property
    def needed_until(self) -> int:
        return self.offset + self.wanted_bytes

    def is_between_fragments(self, end: int) -> bool:
        """Return whether all from `start` to there is whole boxes that hold no samples."""
        return self.has_init and self.missing_bytes is None and self.offset == end

    def take(self, data: bytes, movie: Movie | None) -> range | None:
        """Give it the bytes from `offset` to `needed_until`. Returns a piece that is now whole."""
        if not self.wanted_bytes:
            piece, self.start = range(self.start, self.offset), self.offset
            self.wanted_bytes, self.has_init, self.box_count = _HEADER_BYTES, True, 0
            self.init_until = self.missing_bytes = None
            return piece
        header = read_header(data, 0, self.offset)
        if header is None:
            self.wanted_bytes = _LONG_HEADER_BYTES
            return None
        size = self._checked_size(header)
        if header.type in ("moov", "moof") and len(data) < size:
            self.wanted_bytes = size
            return None
        if header.type == "moov":
            self._read_moov(data)
        elif header.type == "moof":
            assert movie
            runs, _ = read_new_moof(box_at(data, self.offset), movie)
            self.missing_bytes = sum(sum(run.sizes) for run in runs)
            self.sample_count = sum(map(len, runs))
        elif header.type == "mdat" and self.missing_bytes is not None:
            self.missing_bytes = max(0, self.missing_bytes - (size - header.header_size))
        self.offset, self.box_count = self.offset + size, self.box_count + 1
        ends_init = self.init_until is not None and self.offset >= self.init_until
        ends_fragment = header.type == "mdat" and self.missing_bytes == 0
        self.wanted_bytes = 0 if ends_init or ends_fragment else _HEADER_BYTES
        return None

    def _checked_size(self, header: Header) -> int:
        kind, size = header.type, header.size
        check_top_level(header, self.offset)
        if self.has_init and kind in ("ftyp", "moov"):
            message = f"Box {kind!a} at offset {self.offset} begins another recording."
            raise AnotherInitError("invalid_mp4", message)
        if kind == "moov" and self.init_until is not None:
            raise invalid(kind, self.offset, "is the second in this init")
        if not self.has_init and kind == "moof":
            raise Refusal("init_required", "A 'moof' comes before the init. Send that first.")
        if not self.has_init and not self.box_count and kind not in FIRST_BOXES:
            raise invalid(kind, self.offset, "cannot begin an MP4 file")
        if kind == "moof" and self.missing_bytes:
            raise invalid(kind, self.offset, "comes before the samples of the 'moof' before it")
        if size == 0 and kind == "mdat" and self.missing_bytes:  # "to the end of the file"
            size = header.header_size + self.missing_bytes
        if size == 0:
            raise invalid(kind, self.offset, "has size 0")
        if kind in ("moov", "moof") and size > MAX_HEADER_BOX_BYTES:
            raise Refusal("too_large", f"Box {kind!a} at offset {self.offset} has over 4 MiB.")
        if self.offset + size - self.start > MAX_BODY_BYTES or self.box_count == _MOST_BOXES:
            limits = f"{MAX_BODY_BYTES >> 20} MiB or {_MOST_BOXES} boxes"
            message = f"Box {kind!a} at offset {self.offset} takes a fragment past {limits}."
            raise Refusal("too_large", message)
        return size

    def _read_moov(self, data: bytes) -> None:
        moov = box_at(data, self.offset)
        if not moov.find("mvex"):
            read_cameras(moov)  # which refuses what cannot be used in any way
            raise Refusal("not_fragmented")
        movie = read_movie(moov)
        ends = (each.offset + each.size for r in moov_runs(moov, movie) for each in r.samples())
        # No init gets further, and the state must fit in 64 bits.
        self.init_until = self.start + min(max(ends, default=0), MAX_BODY_BYTES + 1)
