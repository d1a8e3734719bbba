"""Finding stored segments and fragments, by number, time or offset."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from sqlalchemy import bindparam, select

from store.blobs import Extent, Item
from store.database import Reader, select_as
from store.database.schema import FragmentRow, PartRow, fragments, segments
from store.errors import BlobMissingError
from store.files.model import load_file
from store.files.parts import parts_from, parts_owner_id
from store.media.integrity import item_of
from store.media.playback.plan import Outline
from store.media.samples import Holder, Segment, fragment_name

T = TypeVar("T")

SEGMENTS_PER_READ = 256
OUTLINES_PER_READ = 1024
_PARTS_PER_READ = 32


_OF_TRACK = (segments.c.file_id == bindparam("file_id")) & (
    segments.c.track_id == bindparam("track_id")
)
_SEGMENTS = (
    select(
        *segments.c[Segment._fields[:-2]],
        *fragments.c["file_offset", "blob_key", "blob_offset", "byte_size", "sha256"],
    )
    .outerjoin(
        fragments,
        (fragments.c.file_id == segments.c.file_id)
        & (fragments.c.number == segments.c.fragment_number),
    )
    .where(_OF_TRACK, segments.c.number >= bindparam("first"), segments.c.number < bindparam("end"))
    .order_by(segments.c.number)
)
_OUTLINES = (
    select_as(Outline, segments)
    .where(_OF_TRACK, segments.c.number >= bindparam("first"), segments.c.number < bindparam("end"))
    .order_by(segments.c.number)
)
_KEYFRAMES_BY = (
    select(segments.c.number)
    .where(_OF_TRACK, segments.c.seek_time <= bindparam("tick"))
    .order_by(segments.c.seek_time.desc(), segments.c.number.desc())
    .limit(bindparam("count"))
)
_FRAGMENTS = (
    select(fragments)
    .where(fragments.c.file_id == bindparam("file_id"))
    .where(fragments.c.number >= bindparam("first"), fragments.c.number < bindparam("end"))
    .order_by(fragments.c.number)
)


def read_segments(
    reader: Reader, file_id: str, track_id: int, first: int, end: int
) -> list[Segment]:
    """Return the next few of the segments numbered from `first` up to `end`."""
    end = min(end, first + SEGMENTS_PER_READ)
    wanted = {"file_id": file_id, "track_id": track_id, "first": first, "end": end}
    rows = _all_there(reader.all(tuple[Any, ...], _SEGMENTS, **wanted), end - first)
    found = [_segment_of(*row) for row in rows]
    return _with_parts(reader, file_id, found) if found and found[0].packed_run else found


def _segment_of(*row: Any) -> Segment:
    *fields, file_offset, blob_key, blob_offset, byte_size, sha256 = row
    segment = Segment._make((*fields, file_offset or 0, ()))
    if segment.packed_run:
        return segment
    if blob_key is None:
        raise BlobMissingError("The file was deleted while it was being read.")
    extent = Extent(blob_key, blob_offset, byte_size)
    fragment = Item(fragment_name(segment.fragment_number), extent, sha256)
    return segment._replace(holders=(Holder(0, fragment),))


def _with_parts(reader: Reader, file_id: str, found: list[Segment]) -> list[Segment]:
    """Give an ordinary MP4's segments the parts that hold them, as far as a few reads reach."""
    owner_id = parts_owner_id(load_file(reader, file_id))
    known, placed = list[PartRow](), list[Segment]()
    for segment in found:
        offset, end = segment.box_offset, segment.box_offset + segment.box_size
        holders: list[Holder] = []
        while offset < end:
            if not (known and known[0].start <= offset < known[-1].start + known[-1].byte_size):
                if placed and not holders:
                    return placed
                # A window needs few parts, and a long read gains little from more at once.
                known = list(parts_from(reader, owner_id, offset, _PARTS_PER_READ))
            part = known[bisect_right(known, offset, key=attrgetter("start")) - 1]
            holders.append(Holder(part.start - segment.box_offset, item_of(part)))
            offset = part.start + part.byte_size
        placed.append(segment._replace(holders=tuple(holders)))
    return placed


def read_fragments(reader: Reader, file_id: str, first: int, end: int) -> Sequence[FragmentRow]:
    end = min(end, first + SEGMENTS_PER_READ)
    return _all_there(
        reader.all(FragmentRow, _FRAGMENTS, file_id=file_id, first=first, end=end), end - first
    )


def _all_there(rows: list[T], expected: int) -> list[T]:
    if len(rows) < expected:
        raise BlobMissingError("The file was deleted while it was being read.")
    return rows


def seek(reader: Reader, file_id: str, track_id: int, tick: int, keyframes_back: int = 1) -> int:
    """Return the segment to start from, to have that many keyframes at or before the tick."""
    numbers = reader.values(
        int, _KEYFRAMES_BY, file_id=file_id, track_id=track_id, tick=tick, count=keyframes_back
    )
    return min(numbers) if len(numbers) == keyframes_back else 0


def last_at_or_before(numbers: range, offset: int, offset_of: Callable[[int], int]) -> int:
    """Search by primary key, which spares every upload the cost of an index on offsets."""
    return numbers[max(0, bisect_right(numbers, offset, key=offset_of) - 1)]


def read_outlines(
    reader: Reader, file_id: str, track_id: int, first: int, end: int
) -> list[Outline]:
    """Return segments as `read_segments` does, with only what a playlist is planned from."""
    end = min(end, first + OUTLINES_PER_READ)
    rows = reader.all(Outline, _OUTLINES, file_id=file_id, track_id=track_id, first=first, end=end)
    return _all_there(rows, end - first)
