"""Where the top-level boxes of an ordinary MP4 or MOV lie, learned one header at a time."""

from collections.abc import Callable
from dataclasses import dataclass

from fragline.errors import Refusal
from fragline.mp4.boxes import FIRST_BOXES, check_top_level, read_header

HEADER_BYTES = 16

_MOST_BOXES = 10_000
_NO_END = 1 << 62


@dataclass(slots=True)
class Layout:
    """It is stored while a file arrives."""

    offset: int = 0  # of the next box, which is past any file once there is no such box
    box_count: int = 0
    moov_offset: int | None = None
    moov_size: int = 0
    media_start: int | None = None  # of the first `mdat`'s payload
    media_end: int = 0  # of the last's

    @property
    def has_ended(self) -> bool:
        return self.offset >= _NO_END

    def media_within(self, byte_count: int) -> range:
        return range(self.media_start or 0, min(self.media_end, byte_count))

    def take(self, data: bytes) -> None:
        """Give it `HEADER_BYTES` from `offset` on, or as many as the file has."""
        try:
            if header := read_header(data, 0, self.offset):
                check_top_level(header, self.offset)
        except Refusal:
            header = None
        if header is None or self.box_count == _MOST_BOXES:
            # Some cameras append what is no box. But after an `mdat`, its size may be wrong.
            self.media_end = _NO_END if self.media_end == self.offset > 0 else self.media_end
            self.offset = _NO_END
            return
        end = min(self.offset + header.size, _NO_END) if header.size else _NO_END
        if header.type == "mdat":
            self.media_start = self.media_start or self.offset + header.header_size
            self.media_end = end
        elif header.type == "moov" and header.size and self.moov_offset is None:
            self.moov_offset, self.moov_size = self.offset, end - self.offset
        self.offset, self.box_count = end, self.box_count + 1


def begins_mp4(head: bytes) -> bool:
    return head[4:8].decode("latin-1") in FIRST_BOXES


def layout_of(read_at: Callable[[int, int], bytes], byte_count: int) -> Layout:
    """Return the layout of a whole file, which has no `moov` unless all of one is there."""
    layout = Layout(0 if begins_mp4(read_at(0, HEADER_BYTES)) else _NO_END)
    while layout.offset < byte_count:
        layout.take(read_at(layout.offset, HEADER_BYTES))
    if (layout.moov_offset or 0) + layout.moov_size > byte_count:
        layout.moov_offset = None
    return layout
