"""The samples of a stored segment. All of producers' oddities end in `canonical_run`.

Decoder processes import this, so it knows nothing of the database.
"""

from typing import NamedTuple

from fragline.mp4.boxes import box_at
from fragline.mp4.moof import read_moof
from fragline.mp4.movie import Movie
from fragline.mp4.samples import TrackRun
from fragline.mp4.verify import moov_runs
from store.blobs import Extent, Item


class Segment(NamedTuple):
    """One run of one track's samples, and where its bytes are. Times are in the track's ticks."""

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
    file_offset: int  # of the fragment, as are the next four
    blob_key: str
    blob_offset: int
    byte_size: int
    sha256: str

    @property
    def fragment(self) -> Item:
        extent = Extent(self.blob_key, self.blob_offset, self.byte_size)
        return Item(fragment_name(self.fragment_number), extent, self.sha256)


def fragment_name(number: int) -> str:
    return "the init" if number < 0 else f"fragment {number}"


def canonical_run(box_bytes: bytes, segment: Segment, movie: Movie) -> TrackRun:
    """Return a segment's samples, with offsets into its fragment and times on the timeline."""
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
