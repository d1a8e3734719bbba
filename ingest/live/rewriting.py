"""Makes a live fragment fit a file that is not its sender's byte stream. No I/O.

After a reconnect or a roll, offsets that count from the start of the stream are wrong, and the
keyframe that begins the next file may lie in the middle of a fragment.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.boxes import Box
from fragline.mp4.movie import Movie
from fragline.mp4.samples import TrackRun
from fragline.mp4.verify import Fragment, moov_runs
from fragline.mp4.write import fragment_header, init_segment
from fragline.timeline import Advance, Timeline
from store.media.reader import spans_of


class _Run(NamedTuple):
    run: TrackRun  # with the sender's decode time, and offsets among the sender's bytes
    times_ms: list[int]  # of presentation, in the file


class Placed:
    """A piece, which this adds to the timeline as lying at `file_offset`."""

    def __init__(
        self, span: range, fragment: Fragment, timeline: Timeline, file_offset: int
    ) -> None:
        self.span = span
        self.sample_count = sum(len(run) for group in fragment.groups for run in group.runs)
        self._fragment = fragment
        self._timeline = timeline
        self._written_at = _written_at(fragment, file_offset)
        self._is_in_place = self._written_at == file_offset
        self._advances = [Advance() for _ in fragment.groups]
        for group, advance in zip(fragment.groups, self._advances, strict=True):
            timeline.add(group, advance)

    def whole(self) -> list[range | bytes]:
        if self._is_in_place:
            return [self.span]
        return self._rewritten([each.run for each in self._runs()], keeps_lead_in=True)

    def keyframe_from(self, from_ms: int) -> int | None:
        """Return when the lead track's first keyframe at or after that time is shown."""
        if self._timeline.end_ms < from_ms:
            return None
        times_ms = (
            time_ms
            for run, times_ms in self._runs()
            if run.track_id == self._lead_id
            for time_ms, is_keyframe in zip(times_ms, run.keyframes, strict=True)
            if is_keyframe and time_ms >= from_ms
        )
        return next(times_ms, None)

    def split_at(self, keyframe_ms: int) -> tuple[list[range | bytes], list[range | bytes]]:
        """Return what stays in this file, and what begins the next."""
        runs, before, after = list(self._runs()), list[TrackRun](), list[TrackRun]()
        lead = next(each for each in runs if each.run.track_id == self._lead_id)
        if lead.run.keyframes[0] and lead.times_ms[0] == keyframe_ms:
            stored_runs = [run for group in self._fragment.groups for run in group.runs]
            if not any(run.is_absolute or run.decode_time is None for run in stored_runs):
                return [], [self.span]
            return [], self._rewritten([each.run for each in runs], keeps_lead_in=True)
        for run, times_ms in runs:
            is_passed = any(each.track_id == run.track_id for each in after)
            count = 0 if is_passed else _count_before(run, times_ms, keyframe_ms)
            before += _slice(run, 0, count)
            after += _slice(run, count, len(run))
        return self._rewritten(before, keeps_lead_in=True), self._rewritten(after, False)

    @property
    def _lead_id(self) -> int:
        media = [track for track in self._timeline.tracks.values() if track.is_media]
        return min(media, key=lambda track: (track.is_stalled, track.kind != "video")).id

    def _runs(self) -> Iterator[_Run]:
        for group, advance in zip(self._fragment.groups, self._advances, strict=True):
            for placement in advance.placements:
                run, track_id = group.runs[placement.run_number], placement.track_id
                moved = self.span.start - (self._written_at if run.is_absolute else 0)
                samples = (each._replace(offset=each.offset + moved) for each in run.samples())
                written = placement.decode_time - self._timeline.tracks[track_id].shift
                to_ms = self._timeline.clock(track_id).to_ms
                times_ms = [to_ms(each) for each in run.presentation_times(placement.decode_time)]
                yield _Run(TrackRun.of(track_id, written, samples), times_ms)

    def _rewritten(self, runs: Sequence[TrackRun], keeps_lead_in: bool) -> list[range | bytes]:
        """Write runs as a new fragment. The lead-in is the boxes before the `moof`, as a `prft`."""
        lead_in = self.span[: self._fragment.groups[0].box.offset] if keeps_lead_in else range(0)
        spans = (span for run in runs for span in spans_of(run))
        return [lead_in, fragment_header(0, runs), *spans]


def _written_at(fragment: Fragment, file_offset: int) -> int:
    """Return where its sender took it to start."""
    # If not here, its samples begin where their `mdat` does.
    try:
        fragment.check_position(file_offset)
    except Refusal:
        extent, mdats = min(fragment.absolute_claims, key=lambda claim: claim[0].start)
        file_offset = extent.start - mdats[0][0]
        fragment.check_position(file_offset)
    return file_offset


def _count_before(run: TrackRun, times_ms: list[int], keyframe_ms: int) -> int:
    """Count the samples, in decode order, before the first keyframe at or after that time."""
    is_early = (
        not key or ms < keyframe_ms for key, ms in zip(run.keyframes, times_ms, strict=True)
    )
    return sum(takewhile(bool, is_early))


def _slice(run: TrackRun, first: int, end: int) -> list[TrackRun]:
    decode_time = (run.decode_time or 0) + sum(run.durations[:first])
    samples = list(run.samples())[first:end]
    return [TrackRun.of(run.track_id, decode_time, samples)] if samples else []


def init_without_samples(moov: Box, movie: Movie) -> bytes | None:
    """Return an init for the next file, if the stream's own holds samples that must not repeat."""
    if not moov_runs(moov, movie):
        return None
    return init_segment(list(movie.tracks.values()), movie.timescale, keeps_defaults=True)
