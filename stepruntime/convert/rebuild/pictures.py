"""Finds the pictures in an `mdat`, among sound and whatever else a camera puts there.

A picture is a chain of NAL units, each after its length. Other bytes can look like one by chance,
so its header must also carry on the counts of the picture before.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fragline.bitstream.h264_headers import SLICE_HEAD_BYTES
from fragline.bitstream.video import PictureHead, Syntax

ReadAt = Callable[[int, int], bytes]

_LENGTH_BYTES = 4
_LARGEST_UNIT_BYTES = 8 << 20
_MOST_PADDING_BYTES = 64
_MOST_UNITS = 1024  # in one picture
_SEARCHED_BYTES = 64 << 10  # at once
_LONGEST_GAP_BYTES = 16 << 20
_MOST_STRAYS = 3  # in a row. More are of an older recording, which the card held before.
_MOST_ORDER_STEP = 64
_FORBIDDEN = re.compile(rb"\0\0[\0-\2]")  # no NAL unit holds these


class Picture(NamedTuple):
    offset: int
    end: int
    head: PictureHead
    is_keyframe: bool
    slice_count: int
    sets: list[bytes]
    has_delimiter: bool
    is_whole: bool  # or it has only a picture's header


@dataclass
class Camera:
    syntax: Syntax
    pictures: list[Picture] = field(default_factory=list)
    places: list[tuple[int, int]] = field(default_factory=list)  # in the order of showing
    _orders: set[int] = field(default_factory=set)  # since the counts last began again

    @property
    def has_delimiters(self) -> bool:
        return len(self.pictures) > 1 and all(each.has_delimiter for each in self.pictures[-2:])

    @property
    def is_keyframe_due(self) -> bool:
        """Return whether its last GOP is as long as the one before, or is its first."""
        last = self.places[-1][0] if self.places else 0
        return not last or len(self.places) - last == last - self.places[last - 1][0]

    def distance(self, head: PictureHead, is_keyframe: bool) -> int | None:
        """Return how far a picture is from being its next, or None if it cannot be that."""
        if head.starts_afresh or not self.pictures:
            return _MOST_ORDER_STEP if is_keyframe else None
        step = order_step(self.pictures[-1].head, head)
        is_new = step is not None and self.places[-1][1] + step not in self._orders
        return abs(step or 0) if is_new else None

    def add(self, picture: Picture) -> None:
        if picture.head.starts_afresh or not self.pictures:
            place, self._orders = (len(self.pictures), 0), set()
        else:
            step = order_step(self.pictures[-1].head, picture.head) or 0
            place = (self.places[-1][0], self.places[-1][1] + step)
        self._orders.add(place[1])
        self.places.append(place)
        self.pictures.append(picture)
        self.syntax.learn(picture.sets)


def order_step(before: PictureHead, after: PictureHead) -> int | None:
    """Return how much later a picture is shown than the one before, if it can follow that."""
    number, earlier = after.frame_number, before.frame_number
    if number and earlier and number.since(earlier) != before.is_reference:
        return None
    step = after.order.since(before.order) if after.order and before.order else 1
    return step if 0 < abs(step) <= _MOST_ORDER_STEP else None


class Scanner:
    def __init__(self, read_at: ReadAt, media: range, cameras: Sequence[Camera]) -> None:
        self._read_at, self._media, self._cameras = read_at, media, cameras
        self._is_in_doubt = False  # since the last picture, the recording may have broken off
        firsts = b"|".join({camera.syntax.first_unit for camera in cameras})
        self._start = re.compile(rb"\0(?=[\0-\x7f]..(?:%s))" % firsts, re.DOTALL)

    def pictures(self) -> Iterator[Picture]:
        """Give each picture to its camera, and yield it, until the recording ends."""
        at, stray_count = self._media.start, 0
        while found := self._first_in(range(at, min(at + _LONGEST_GAP_BYTES, self._media.stop))):
            # Cameras take turns, so of two that it fits alike it is the one's that is behind.
            fitting = [
                (distance, len(camera.pictures), number)
                for number, (camera, picture) in enumerate(found)
                if (distance := camera.distance(picture.head, picture.is_keyframe)) is not None
            ]
            camera, picture = found[min(fitting)[2] if fitting else 0]
            if not (fitting and picture.is_whole) or self._hides_pictures(picture):
                self._is_in_doubt |= bool(fitting) or picture.is_whole
                at, stray_count = picture.offset + 1, stray_count + picture.is_whole
                if stray_count > _MOST_STRAYS and any(each.pictures for each in self._cameras):
                    return
                continue
            # Any keyframe fits, even one of the recording that the card held before.
            if self._is_in_doubt and picture.head.starts_afresh and not camera.is_keyframe_due:
                return
            camera.add(picture)
            at, stray_count, self._is_in_doubt = picture.end, 0, False
            yield picture

    def _hides_pictures(self, picture: Picture) -> bool:
        """Return whether it is chance after all, as real pictures lie within it."""
        inner = self._first_in(range(picture.offset + _LENGTH_BYTES, picture.end), picture)
        after = inner and self._first_in(range(inner[0][1].end, picture.end), picture)
        return bool(after)

    def _first_in(self, span: range, outer: Picture | None = None) -> list[tuple[Camera, Picture]]:
        """Return the first picture that starts there, as each camera reads it that can."""
        for start in span[::_SEARCHED_BYTES]:
            count = min(_SEARCHED_BYTES, span.stop - start)
            for match in self._start.finditer(self._read_at(start, count + 8)):
                if match.start() >= count:
                    break
                offset, end = start + match.start(), outer.end if outer else self._media.stop
                read = ((it, self._picture_at(offset, end, it)) for it in self._cameras)
                found = [(camera, picture) for camera, picture in read if picture]
                if found and (not outer or (found[0][1].is_whole and found[0][1].end < outer.end)):
                    return found
        return []

    def _picture_at(self, offset: int, end: int, camera: Camera) -> Picture | None:
        syntax = camera.syntax
        at, units, slice_count, head = offset, list[bytes](), 0, None
        while len(units) < _MOST_UNITS and at + _LENGTH_BYTES < end:
            data = self._read_at(at, _LENGTH_BYTES + SLICE_HEAD_BYTES)
            size = int.from_bytes(data[:_LENGTH_BYTES])
            start = data[_LENGTH_BYTES:][:size]
            if not 0 < size <= min(_LARGEST_UNIT_BYTES, end - at - _LENGTH_BYTES):
                break
            if head is None and syntax.is_first_slice(start):
                try:
                    head = type(syntax)([*syntax.sets, *units]).head_of(start)
                except ValueError:
                    return None
            elif not _belongs(syntax, start, has_slice=head is not None):
                break
            unit = self._read_at(at + _LENGTH_BYTES, size + _LENGTH_BYTES)
            if not _is_whole(unit[:size], unit[size:]):
                break
            slice_count += syntax.is_slice(start)
            units.append(start if syntax.is_slice(start) else unit[:size])
            at += _LENGTH_BYTES + size
        has_delimiter = any(map(syntax.is_delimiter, units[:1]))
        # GoPro puts each frame of sound after its length too, but a delimiter only before pictures.
        if head is None or camera.has_delimiters > has_delimiter:
            return None
        sets, is_keyframe = list(filter(syntax.is_set, units)), syntax.is_keyframe(units)
        is_whole = slice_count > 0
        return Picture(offset, at, head, is_keyframe, slice_count, sets, has_delimiter, is_whole)


def _belongs(syntax: Syntax, unit: bytes, has_slice: bool) -> bool:
    if not has_slice:
        return syntax.is_prefix(unit)
    return syntax.is_suffix(unit) or (syntax.is_slice(unit) and not syntax.is_first_slice(unit))


def _is_whole(unit: bytes, following: bytes) -> bool:
    """Return whether bytes can be a whole unit. Zeros follow what a power cut left of one."""
    body = unit.rstrip(b"\0")
    most_padding = _MOST_PADDING_BYTES if any(following) else 0
    return len(unit) - len(body) <= most_padding and not _FORBIDDEN.search(body)
