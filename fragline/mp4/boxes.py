"""Boxes (ISO/IEC 14496-12, 4.2): finding them in a byte stream, and reading inside one."""

import struct
from collections.abc import Iterator
from itertools import starmap
from typing import Any, NamedTuple

from fragline.errors import Refusal

MAX_DEPTH = 16
MAX_HEADER_BOX_BYTES = 4 << 20  # one `moov` or `moof`
MAX_HEADER_BYTES = 16 << 20  # all of them in one body
MAX_BOXES = 500_000  # side by side
MAX_INNER_BOXES = 10_000  # in one `moov` or `moof`, which is searched many times over
MAX_SAMPLES = 100_000  # in one body

FIRST_BOXES = frozenset(("ftyp", "moov", "mdat", "free", "skip", "wide", "pnot", "styp", "uuid"))

_PRFT_BYTES = 32
START_OF_MOOF = b"moof\0\0\0\x10mfhd"
_CONTAINERS = frozenset(
    ("moov", "trak", "edts", "mdia", "minf", "dinf", "stbl", "mvex", "moof", "traf")
)


def invalid(box_type: str, offset: int, problem: str) -> Refusal:
    return Refusal("invalid_mp4", f"Box {box_type!a} at offset {offset} {problem}.")


class Header(NamedTuple):
    type: str
    size: int  # with the header; 0 means "to the end of the data"
    header_size: int


def read_header(data: bytes | memoryview, at: int, offset: int) -> Header | None:
    """Return the header at `data[at:]`, or None if it is cut. `offset` is for messages."""
    if len(data) - at < 8:
        return None
    size, raw_type = struct.unpack_from(">I4s", data, at)
    box_type, header_size = raw_type.decode("latin-1"), 8
    if size == 1:
        if len(data) - at < 16:
            return None
        (size,), header_size = struct.unpack_from(">Q", data, at + 8), 16
    if size < header_size and (size or header_size == 16):
        raise invalid(box_type, offset, f"has size {size}, less than its own header")
    return Header(box_type, size, header_size)


def check_top_level(header: Header, offset: int) -> None:
    if not (header.type.isascii() and header.type.isprintable()):
        raise invalid(header.type, offset, "has no readable type, so this is not MP4")


class Box(NamedTuple):
    type: str
    offset: int  # of its header, in the body that holds it
    size: int
    header_size: int
    # Empty for top-level boxes other than `moov`, `moof` and `prft`. A view's children are views.
    payload: bytes | memoryview = b""

    @property
    def payload_offset(self) -> int:
        return self.offset + self.header_size

    @property
    def end(self) -> int:
        return self.offset + self.size

    def invalid(self, problem: str) -> Refusal:
        return invalid(self.type, self.offset, problem)

    def unpack(self, layout: str, at: int = 0) -> tuple[Any, ...]:
        try:
            return struct.unpack_from(">" + layout, self.payload, at)
        except struct.error:
            raise self.invalid(f"is too short: it has {self.size} bytes") from None

    def number(self, layout: str, at: int = 0) -> int:
        value: int = self.unpack(layout, at)[0]
        return value

    def check_table(self, at: int, count: int, row_bytes: int) -> None:
        room = len(self.payload) - at
        if count * row_bytes > room:
            raise self.invalid(f"declares {count} entries of {row_bytes} bytes in {room} bytes")

    def table(self, at: int, count: int, row_bytes: int) -> bytes | memoryview:
        """Return the bytes of `count` rows, checked against the box before any allocation."""
        self.check_table(at, count, row_bytes)
        return self.payload[at : at + count * row_bytes]

    def children(self, at: int = 0) -> Iterator["Box"]:
        """Yield the boxes that fill the payload from `at` on."""
        return starmap(self._child, self._places(at))

    def _child(self, header: Header, start: int, end: int) -> "Box":
        payload = self.payload[start + header.header_size : end]
        offset = self.payload_offset + start
        return Box(header.type, offset, end - start, header.header_size, payload)

    def _places(self, at: int = 0) -> Iterator[tuple[Header, int, int]]:
        """Yield where each child lies in the payload, so that a search copies none."""
        payload_offset, length = self.payload_offset, len(self.payload)
        while at < length:
            offset, room = payload_offset + at, length - at
            header = read_header(self.payload, at, offset)
            if header is None:
                if self.payload[at:] == b"\0\0\0\0":  # QuickTime may end a list this way
                    return
                raise self.invalid(f"ends with {room} stray bytes")
            size = header.size or room
            if size > room:
                problem = f"has size {size}, but only {room} bytes remain in {self.type!a}"
                raise invalid(header.type, offset, problem)
            yield header, at, at + size
            at += size

    def find(self, box_type: str) -> "Box | None":
        for header, start, end in self._places():
            if header.type == box_type:
                return self._child(header, start, end)
        return None

    def require(self, *path: str) -> "Box":
        child = self.find(path[0])
        if child is None:
            raise self.invalid(f"has no {path[0]!a}")
        return child.require(*path[1:]) if path[1:] else child

    def check_nesting(self, depth: int = 1, room: int = MAX_INNER_BOXES) -> int:
        """Check the depth and count of the children, and return how many more may come."""
        for header, start, end in self._places():
            room -= 1
            if depth == MAX_DEPTH or room < 0:
                too_deep = f"is nested more than {MAX_DEPTH} deep"
                too_many = f"is past the limit of {MAX_INNER_BOXES} boxes in a 'moov' or 'moof'"
                raise self._child(header, start, end).invalid(too_many if room < 0 else too_deep)
            if header.type in _CONTAINERS:
                room = self._child(header, start, end).check_nesting(depth + 1, room)
        return room


def box_at(data: bytes | memoryview, offset: int) -> Box:
    """Return the box that is all of `data`, which was cut from `offset` of a verified body."""
    header = read_header(data, 0, offset)
    if header is None:
        raise invalid("????", offset, "is cut short")
    return Box(header.type, offset, len(data), header.header_size, data[header.header_size :])


class BoxScanner:
    """Lists the top-level boxes of a body fed in pieces, keeping the bytes of few of them."""

    def __init__(self) -> None:
        self._boxes: list[Box] = []
        self._offset = 0  # where the current box starts
        self._header: Header | None = None
        self._header_start = b""
        self._payload = bytearray()
        self._payload_seen = 0
        self._kept_bytes = 0
        self._open_tail = b""  # of a box that runs to the end

    def feed(self, chunk: bytes) -> None:
        data = memoryview(chunk)
        while data:
            if self._header is None:
                data = self._take_header(data)
            if self._header is not None:
                data = self._take_payload(self._header, data)

    def finish(self) -> list[Box]:
        """Return the boxes, which must fill the body exactly."""
        if self._header is not None:
            arrived = self._header.header_size + self._payload_seen
            if self._header.size:
                problem = f"has size {self._header.size}, but the body ends after {arrived} bytes"
                raise invalid(self._header.type, self._offset, problem)
            self._close(self._header, arrived)
        elif self._header_start:
            box_type = self._header_start[4:8].decode("latin-1").ljust(4, "?")
            raise invalid(box_type, self._offset, "is cut off inside its header")
        return self._boxes

    def _take_header(self, data: memoryview) -> memoryview:
        had = len(self._header_start)
        self._header_start += bytes(data[: 16 - had])
        header = read_header(self._header_start, 0, self._offset)
        if header is None:
            return data[:0]
        check_top_level(header, self._offset)
        if len(self._boxes) == MAX_BOXES:
            raise invalid(header.type, self._offset, f"is past the limit of {MAX_BOXES} boxes")
        if header.type in _CONTAINERS:
            self._reserve(header)
        self._header, self._header_start = header, b""
        return data[header.header_size - had :]

    def _reserve(self, header: Header) -> None:
        self._kept_bytes += header.size
        if header.size == 0:
            raise invalid(header.type, self._offset, "has size 0")
        if header.size > MAX_HEADER_BOX_BYTES or self._kept_bytes > MAX_HEADER_BYTES:
            raise Refusal(
                "too_large",
                f"Box {header.type!a} at offset {self._offset} has {header.size} bytes. The limit "
                "is 4 MiB for a 'moov' or 'moof', and 16 MiB for all of them in one body.",
            )

    def _take_payload(self, header: Header, data: memoryview) -> memoryview:
        missing = header.size - header.header_size - self._payload_seen
        taken = data[:missing] if header.size else data
        if header.type in _CONTAINERS or (header.type == "prft" and 0 < header.size <= _PRFT_BYTES):
            self._payload += taken
        elif not header.size:
            self._check_hides_nothing(header, taken)
        self._payload_seen += len(taken)
        if header.size and len(taken) == missing:
            self._close(header, header.size)
        return data[len(taken) :]

    def _check_hides_nothing(self, header: Header, data: memoryview) -> None:
        # Fragments that are joined into one body would be lost inside such a box.
        seen = self._open_tail + data
        if START_OF_MOOF in seen:
            problem = "has size 0, which means 'to the end', but another 'moof' follows"
            raise invalid(header.type, self._offset, problem)
        self._open_tail = seen[-len(START_OF_MOOF) :]

    def _close(self, header: Header, size: int) -> None:
        payload = bytes(self._payload)
        self._boxes.append(Box(header.type, self._offset, size, header.header_size, payload))
        self._offset += size
        self._header, self._payload, self._payload_seen = None, bytearray(), 0
