"""One track as a player gets it: what a manifest says of it, and the bytes of its segments.

Players disagree about edit lists and negative composition offsets, so neither is written. All
tracks are moved later by one lead instead, which keeps them in step and their times positive.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.codec_strings import codec_string
from fragline.mp4.movie import Edits, Movie, Track
from fragline.mp4.samples import Sample, TrackRun
from fragline.mp4.silence import SilentFrame
from fragline.mp4.write import fragment_header, init_segment
from fragline.timeline.clock import divide_to_nearest
from store.media.playback.plan import Cut, SegmentPlan, SegmentSpan, Start
from store.media.playback.preroll import Timed, packed, timed
from store.media.reader import Media, Piece, slices_of
from store.media.samples import Segment

_MOST_TICKS = (1 << 31) - 1  # of a sample's duration or composition offset
_EMPTY_SEGMENT = b"\0\0\0\x08free"
_ALL_BYTES = 1 << 62
_MOST_ENCODED_FRAMES = 3000  # a minute, which only a sample of absurd length could ask for

AAC_FRAME_SAMPLES = 1024
AAC_BITS_PER_S = 128_000


class AacFrames(NamedTuple):
    """A stretch of a sound track, as frames of AAC."""

    track_id: int
    sample_rate: int
    channels: int
    start: int  # in samples since the file's zero
    frame_count: int


Encoder = Callable[[AacFrames], Awaitable[list[bytes]]]


@dataclass(frozen=True)
class PlayedTrack:
    """As far as it had arrived when this was made."""

    media: Media
    file_id: str
    movie: Movie
    track: Track
    plan: SegmentPlan
    segment_count: int
    has_ended: bool
    lead_ticks: int  # the time that is written for the file's zero
    shift: int  # from a stored time to a written one
    reorder_ticks: int  # how much earlier samples are decoded, so that no offset is negative
    silence: SilentFrame | None  # fills its gaps
    frames_per_s: float
    is_encoded: bool  # `track` is AAC, which must be made of the stored sound

    @property
    def codecs(self) -> list[str]:
        return list(dict.fromkeys(map(codec_string, self.track.entries)))

    @property
    def language(self) -> str | None:
        """Return the language, as three letters of five bits. QuickTime's numbers give none."""
        code = "".join(chr(96 + (self.track.language >> bits & 31)) for bits in (10, 5, 0))
        return code if code.isalpha() and code != "und" else None

    @property
    def bits_per_s(self) -> int:
        return AAC_BITS_PER_S if self.is_encoded else max(self.plan.peak_bits_per_s, 1)

    @property
    def end_s(self) -> Fraction:
        """Return the track's end on the file's timeline."""
        return Fraction(self.plan.end + self.shift - self.lead_ticks, self.track.timescale)

    def segments(self) -> Iterator[tuple[int, int, bool]]:
        """Yield each segment's time, which names it, its duration, and whether it is empty."""
        for span in self.plan.spans(self.segment_count):
            is_empty = span.is_gap and not self.silence and not self._awaits_picture(span)
            yield span.first.time + self.shift, span.duration, is_empty

    def ms_of(self, time: int) -> int:
        """Return a written time on the file's timeline."""
        return divide_to_nearest((time - self.lead_ticks) * 1000, self.track.timescale)

    def moved_to(self, zero_ms: int) -> "PlayedTrack":
        """Return the track with that time written for the file's zero."""
        ticks = zero_ms * self.track.timescale // 1000
        return replace(self, lead_ticks=ticks, shift=self.shift + ticks - self.lead_ticks)

    def init(self) -> bytes:
        return init_segment([replace(self.track, edits=Edits())], self.track.timescale)

    async def read(self, time: int, encode: Encoder) -> AsyncIterator[bytes]:
        span = self.plan.span_from(time - self.shift)
        if span is None:
            raise Refusal("media_not_found", "No segment starts at this time. Read the playlist.")
        if self.is_encoded and not span.is_gap:
            return _all_of(await self._encoded_fragment(span, encode))
        return self.media.read(self._pieces(span), 0, _ALL_BYTES)

    async def _pieces(self, span: SegmentSpan) -> AsyncIterator[Piece]:
        """Yield a fragment for each run, so that memory holds one however many a segment has."""
        is_empty = True
        if not span.is_gap:
            preroll = await self._preroll(span)
            async for stored, following in self._stored_runs(span):
                whole = await self.media.run_of(stored, self.movie)
                samples = await asyncio.to_thread(self._samples, whole, stored, following, span)
                samples = preroll.get(stored.number, samples)
                # What is decoded after a picture that the edit's end hides may refer to it.
                shown = list(takewhile(lambda each: each.start < self.plan.shown.stop, samples))
                if shown:
                    is_empty = False
                    for piece in await asyncio.to_thread(self._fragment, shown, stored):
                        yield piece
                if len(shown) < len(samples):
                    break
        elif self._awaits_picture(span):
            is_empty = False
            for piece in await self._still_fragment(span):
                yield piece
        elif self.silence:
            is_empty = False
            yield self._silent_fragment(span, self.silence)
        if is_empty:
            yield _EMPTY_SEGMENT  # ffmpeg fetches a gap too, and would report a 404

    async def _stored_runs(
        self, span: SegmentSpan
    ) -> AsyncIterator[tuple[Segment, Segment | None]]:
        """Yield each run of the span with the one after it, if the span reaches that."""
        numbers = range(span.first.run, min(span.end.run + 1, self.plan.run_count))
        previous = None
        async for stored in self.media.segments(self.file_id, self.track.id, numbers):
            if previous:
                yield previous, stored
            previous = stored
        if previous and (previous.number < span.end.run or span.end.start is not Start.GAP):
            yield previous, None

    async def _preroll(self, span: SegmentSpan) -> dict[int, list[Timed]]:
        """Return, by run, the samples of a span whose first pictures the edit list hides."""
        numbers = self.plan.preroll_runs
        if not numbers or span.first.time != self.plan.beginning:
            return {}
        runs = {}
        async for stored, following in self._stored_runs(span):
            if stored.number not in numbers:
                break
            whole = await self.media.run_of(stored, self.movie)
            runs[stored.number] = self._samples(whole, stored, following, span)
        samples = [each for run in runs.values() for each in run]
        retimed = iter(
            await asyncio.to_thread(packed, samples, self.plan.beginning, self.reorder_ticks)
        )
        return {n: list(filter(None, islice(retimed, len(run)))) for n, run in runs.items()}

    def _samples(
        self, whole: TrackRun, stored: Segment, following: Segment | None, span: SegmentSpan
    ) -> list[Timed]:
        """Return the run's samples that are in the span."""
        first, end = 0, len(whole)
        if stored.number == span.first.run:
            first = self._index_of(span.first, whole, stored)
        if stored.number == span.end.run:
            end = self._index_of(span.end, whole, stored)
        if self.track.kind == "audio":
            whole.keyframes = [True] * len(whole)
        elif following and following.gap_from is not None and not _ends_before(span, following):
            # The picture stays up through a gap that is too short to be listed.
            gap = following.decode_time - stored.decode_time - stored.duration
            whole.durations[-1] = min(whole.durations[-1] + gap, _MOST_TICKS)
        return timed(whole, stored.decode_time)[first:end]

    def _index_of(self, cut: Cut, run: TrackRun, stored: Segment) -> int:
        if cut.start is Start.KEYFRAME:
            return run.keyframes.index(True)
        is_trim = self.plan.is_start_trimmed and cut.time == self.plan.beginning
        if stored.shown_from is not None and cut.time <= stored.shown_from and not is_trim:
            return 0  # which keeps it ahead of a keyframe whose cut was moved up to that time
        times = run.presentation_times(stored.decode_time)
        return next((n for n, time in enumerate(times) if time >= cut.time), len(run))

    def _fragment(self, samples: list[Timed], stored: Segment) -> list[Piece]:
        decode_time = samples[0].decode_time + self.shift
        earlier = min(self.reorder_ticks, decode_time)
        run = TrackRun.of(self.track.id, decode_time - earlier, (each.sample for each in samples))
        run.composition_offsets = [
            max(-_MOST_TICKS, min(each + earlier, _MOST_TICKS)) for each in run.composition_offsets
        ]
        return [fragment_header(stored.number, [run]), *slices_of(stored, run)]

    def _awaits_picture(self, span: SegmentSpan) -> bool:
        return self.track.kind == "video" and span.first.time < self.plan.beginning

    async def _still_fragment(self, span: SegmentSpan) -> list[Piece]:
        """Return the first keyframe once a second."""
        # hls.js never starts a video that opens with a gap.
        stored, keyframe = await self._first_keyframe(span.first.run)
        start, count = span.first.time + self.shift, -(-span.duration // self.track.timescale)
        earlier = max(0, min(keyframe.composition_offset + self.reorder_ticks, start, _MOST_TICKS))
        times = [span.duration * n // count for n in range(count + 1)]
        still = keyframe._replace(composition_offset=earlier)
        samples = [still._replace(duration=end - time) for time, end in pairwise(times)]
        run = TrackRun.of(self.track.id, start - earlier, samples)
        return [fragment_header(stored.number, [run]), *slices_of(stored, run)]

    async def _first_keyframe(self, first_run: int) -> tuple[Segment, Sample]:
        """Return the first keyframe that the edit list shows, or else the last that it hides."""
        numbers = range(first_run, self.plan.run_count)
        async for stored in self.media.segments(self.file_id, self.track.id, numbers):
            for each in timed(await self.media.run_of(stored, self.movie), stored.decode_time):
                if each.sample.is_keyframe:
                    found = stored, each.sample
                    if each.start >= self.plan.shown.start:
                        return found
        return found

    def _silent_fragment(self, span: SegmentSpan, frame: SilentFrame) -> bytes:
        numbers = self._frame_numbers(span, frame.duration_s)
        return self._on_grid(span, numbers, frame.duration_s, [frame.data] * len(numbers))

    async def _encoded_fragment(self, span: SegmentSpan, encode: Encoder) -> bytes:
        rate, channels = self.track.entries[0].sample_rate, self.track.entries[0].channels
        frame_s = Fraction(AAC_FRAME_SAMPLES, rate)
        numbers = self._frame_numbers(span, frame_s)[:_MOST_ENCODED_FRAMES]
        if numbers.start and span.first.time == self.plan.beginning:
            numbers = range(numbers.start - 1, numbers.stop)  # a frame needs the one before it
        start = numbers.start * AAC_FRAME_SAMPLES - self.lead_ticks * rate // self.track.timescale
        frames = await encode(AacFrames(self.track.id, rate, channels, start, len(numbers)))
        return self._on_grid(span, numbers, frame_s, frames)

    def _frame_numbers(self, span: SegmentSpan, frame_s: Fraction) -> range:
        """Return a span's frames on one grid, so that they do not drift between segments."""
        frame_ticks = frame_s * self.track.timescale
        first, end = (math.floor((cut.time + self.shift) / frame_ticks) for cut in span)
        return range(first, max(end, first + 1))

    def _on_grid(
        self, span: SegmentSpan, numbers: range, frame_s: Fraction, frames: list[bytes]
    ) -> bytes:
        times = [round(n * frame_s * self.track.timescale) for n in (*numbers, numbers.stop)]
        timed_frames = zip(frames, pairwise(times), strict=True)
        samples = [Sample(0, len(data), b - a, 0, True, 1) for data, (a, b) in timed_frames]
        run = TrackRun.of(self.track.id, times[0], samples)
        return b"".join([fragment_header(span.first.run, [run]), *frames])


async def _all_of(data: bytes) -> AsyncIterator[bytes]:
    yield data


def _ends_before(span: SegmentSpan, following: Segment) -> bool:
    return span.end.start is Start.GAP and span.end.run == following.number
