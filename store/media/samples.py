"""The samples of a stored segment. All of producers' oddities end in `canonical_run`.

Decoder processes import this, so it knows nothing of the database.
"""

from bisect import bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from fragline.mp4.boxes import box_at
from fragline.mp4.moof import read_moof
from fragline.mp4.movie import Movie
from fragline.mp4.samples import TrackRun
from fragline.mp4.verify import moov_runs
from store.blobs import Item


class Holder(NamedTuple):
    """A stored item, and where it starts as a segment counts offsets."""

    start: int
    item: Item


class Slice(NamedTuple):
    """Bytes of a stored item that have not been read yet."""

    item: Item
    offset: int
    size: int


class Segment(NamedTuple):
    """One run of one track's samples, and where its bytes are. Times are in the track's ticks."""

    track_id: int
    number: int
    fragment_number: int
    box_offset: int  # of the `moof` or `moov` that describes it, in the fragment
    box_size: int
    run_number: int
    decode_time: int
    duration: int
    presentation_start: int
    shown_from: int | None
    gap_from: int | None
    sample_count: int
    byte_count: int
    samples_before: int
    bytes_before: int
    packed_run: bytes | None  # in place of that box, for an ordinary MP4
    file_offset: int  # of the fragment
    holders: tuple[Holder, ...]  # the fragment, or the parts in which its samples lie

    def slices(self, offset: int, size: int) -> Iterator[Slice]:
        """Yield where these bytes are stored."""
        first = max(0, bisect_right(self.holders, offset, key=itemgetter(0)) - 1)
        for start, item in self.holders[first:]:
            if not size:
                return
            count = min(size, start + item.extent.size - offset)
            yield Slice(item, offset - start, count)
            offset, size = offset + count, size - count

    @property
    def box(self) -> Iterator[Slice]:
        """Yield what `canonical_run` must be given."""
        return self.slices(self.box_offset, 0 if self.packed_run else self.box_size)


def fragment_name(number: int) -> str:
    return {-2: "the index", -1: "the init"}.get(number, f"fragment {number}")


def canonical_run(box_bytes: bytes, segment: Segment, movie: Movie) -> TrackRun:
    """Return a segment's samples, with offsets for `slices` and times on the timeline."""
    if segment.packed_run:
        run = TrackRun.unpack(segment.track_id, segment.packed_run)
    else:
        box = box_at(box_bytes, segment.box_offset)
        runs = moov_runs(box, movie) if box.type == "moov" else read_moof(box, movie)[0]
        run = runs[segment.run_number]
    if segment.sample_count < len(run):  # an edit list ends in it
        run = run.head(segment.sample_count)
    if run.is_absolute:
        run.offsets = [offset - segment.file_offset for offset in run.offsets]
    if 0 in run.sizes:  # an empty sample may say that it lies where no read could start
        run.offsets = [at if size else 0 for at, size in zip(run.offsets, run.sizes, strict=True)]
    run.decode_time, run.is_absolute = segment.decode_time, False
    return run
