"""Where one track is cut into segments. No I/O.

A cut depends only on the runs up to it, so a plan only ever grows, and every process comes to the
same one however the upload was paced.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from fragline.errors import Refusal
from fragline.mp4.write import FRAGMENT_HEADER_BYTES, SAMPLE_HEADER_BYTES

LEAST_SEGMENT_MS = 1900  # so that keyframes a hair under 2 s apart each start one
LEAST_GAP_MS = 500
MOST_TARGET_S = 60
MOST_SEGMENTS = 250_000
_ROUNDING_MS = 450  # HLS compares a duration with the target after rounding it to seconds
_PRIMING_MS = 200  # of hidden sound, which the decoder needs


class Outline(NamedTuple):
    """What the `segments` table knows of a run. Times are in the track's ticks."""

    number: int
    duration: int
    presentation_start: int
    seek_time: int | None
    shown_from: int | None
    gap_from: int | None
    sample_count: int
    byte_count: int


class Start(IntEnum):
    KEYFRAME = 0  # the run's first
    SAMPLE = 1  # the run's first that is shown at or after the cut's time
    GAP = 2  # nothing until the run


class Cut(NamedTuple):
    time: int  # of presentation, in the track's ticks
    run: int
    start: Start


class SegmentSpan(NamedTuple):
    """A segment, from one cut to the next."""

    first: Cut
    end: Cut

    @property
    def duration(self) -> int:
        return self.end.time - self.first.time

    @property
    def is_gap(self) -> bool:
        return self.first.start is Start.GAP


class SegmentPlan:
    def __init__(
        self,
        timescale: int,
        zero_tick: int,
        earliest_tick: int,
        shown: range,
        is_audio: bool,
        target_s: int,
    ) -> None:
        # Runs before `earliest_tick` are left out. A long first run raises `target_s`. `shown` is
        # the ticks that the track's edit list does not hide.
        self.shown = shown
        self.is_start_trimmed = False
        self.preroll_runs = range(0)  # from the first keyframe that is needed to the first picture
        self.preroll_ticks = 0  # at least what the hidden pictures in them take when packed
        self.target_s = target_s
        self.run_count = 0
        self.peak_bits_per_s = 0
        self.is_finished = False
        self.beginning = zero_tick  # the time of the first sample that is played
        self._timescale, self._is_audio = timescale, is_audio
        self._zero, self._earliest = zero_tick, earliest_tick
        self._shown_from = zero_tick
        # Columns, since a day's cuts are too many to keep as objects. Times count from zero.
        self._times, self._runs, self._starts = array("q"), array("q"), array("b")
        self._open: Cut | None = None  # the last cut, which starts the unfinished segment
        self._early_keyframe: Cut | None = None  # too soon after it to be a cut, unless need be
        self._end = zero_tick
        self._measured_bytes = self._measured_ticks = 0

    def __len__(self) -> int:
        return max(0, len(self._times) - 1)

    @property
    def end(self) -> int:
        """Return the end of the last whole segment."""
        return self._open.time if self._open else self._zero

    def spans(self, count: int) -> Iterator[SegmentSpan]:
        return (SegmentSpan(self._at(n), self._at(n + 1)) for n in range(count))

    def span_from(self, time: int) -> SegmentSpan | None:
        n = bisect_left(self._times, time - self._zero)
        is_cut = n < len(self) and self._times[n] == time - self._zero
        return SegmentSpan(self._at(n), self._at(n + 1)) if is_cut else None

    def add(self, run: Outline) -> None:
        if run.number == 0:
            first_s = -(-run.duration // self._timescale)
            self.target_s = min(max(self.target_s, first_s), MOST_TARGET_S)
            if run.shown_from is not None:
                hidden = self.shown.start - run.presentation_start
                self.is_start_trimmed = hidden > self._ticks(_PRIMING_MS) * self._is_audio
                first_shown = self.shown.start if self.is_start_trimmed else run.shown_from
                self._shown_from = max(self._zero, first_shown)
        keyframe = self._keyframe(run)
        if keyframe and self._is_better_beginning(run, keyframe):
            self._begin(run, keyframe)
        elif self._open:
            if run.gap_from is not None and self._is_gap_until(run.presentation_start):
                self._skip_to(Cut(run.presentation_start, run.number, Start.SAMPLE))
            if keyframe:
                self._pass_keyframe(run, keyframe)
        if self._open:
            self._note_preroll(run)
            self._end = min(max(self._end, run.presentation_start + run.duration), self.shown.stop)
            self._reach(self._end, run)
            self._measure(run)
        self.run_count = run.number + 1

    def finish(self, pad_until: int | None = None) -> None:
        if self._open and not self.is_finished:
            self._end = max(self._end, self._open.time + 1)
            if pad_until is not None and self._is_gap_until(pad_until):
                self._skip_to(Cut(pad_until, self.run_count, Start.GAP))
            else:
                self._cut(Cut(self._end, self.run_count, Start.GAP))
        self.is_finished = True

    def _note_preroll(self, run: Outline) -> None:
        if self.preroll_runs and run.presentation_start < self._shown_from:
            self.preroll_runs = range(self.preroll_runs.start, run.number + 1)
            self.preroll_ticks += run.sample_count

    def _keyframe(self, run: Outline) -> Cut | None:
        if self._is_audio:  # whatever its flags say, sound can start anywhere
            return Cut(run.presentation_start, run.number, Start.SAMPLE)
        if run.seek_time is None or run.seek_time >= self.shown.stop:
            return None
        return Cut(run.seek_time, run.number, Start.KEYFRAME)

    def _is_better_beginning(self, run: Outline, keyframe: Cut) -> bool:
        """Return whether this is the first keyframe, or a later one with all before it hidden."""
        if self._open is None:
            return run.presentation_start >= self._earliest
        skipped = run.presentation_start - self._open.time
        is_hidden = keyframe.time <= self._shown_from
        if self.is_start_trimmed:
            return is_hidden and self._open.time == self.beginning
        return not len(self) and is_hidden and skipped > self._ticks(_PRIMING_MS)

    def _begin(self, run: Outline, keyframe: Cut) -> None:
        if keyframe.time <= self._shown_from and self.is_start_trimmed:
            keyframe = keyframe._replace(time=self._shown_from)
            if not self._is_audio:
                self.preroll_runs, self.preroll_ticks = range(run.number, run.number + 1), 0
        elif keyframe.time <= self._shown_from:  # `seek_time` is then not the keyframe's own
            keyframe = keyframe._replace(time=run.presentation_start)
        del self._times[:], self._runs[:], self._starts[:]
        self._open, self._end = None, self._zero
        if self._is_gap_until(keyframe.time):
            self._skip_to(keyframe)
        else:
            self._cut(keyframe)
        self.beginning = self._end = keyframe.time

    def _is_gap_until(self, time: int) -> bool:
        return time - self._end >= max(self._ticks(LEAST_GAP_MS), 2)

    def _skip_to(self, after: Cut) -> None:
        """Fill the gap with equal segments, none longer than the target."""
        start = max(self._end, self._open.time + 1) if self._open else self._end
        length = after.time - start
        count = -(-length // (self.target_s * self._timescale))
        for n in range(count):
            self._cut(Cut(start + length * n // count, after.run, Start.GAP))
        self._cut(after)

    def _pass_keyframe(self, run: Outline, keyframe: Cut) -> None:
        self._reach(keyframe.time, run)
        length = keyframe.time - self._last().time
        if length >= max(self._ticks(LEAST_SEGMENT_MS), 1):
            self._cut(keyframe)
        elif length > 0 and keyframe.time > self._shown_from:
            self._early_keyframe = keyframe

    def _reach(self, time: int, run: Outline) -> None:
        """Cut where it must, since the target duration may not grow to fit a long segment."""
        longest = self._ticks(self.target_s * 1000 + _ROUNDING_MS)
        while time - (last := self._last()).time > longest:
            if self._early_keyframe:
                self._cut(self._early_keyframe)
            elif last.run < run.number and 0 < run.presentation_start - last.time <= longest:
                self._cut(Cut(run.presentation_start, run.number, Start.SAMPLE))
            else:
                at = last.time + self.target_s * self._timescale
                self._cut(Cut(at, run.number, Start.SAMPLE))

    def _cut(self, cut: Cut) -> None:
        if len(self) >= MOST_SEGMENTS:
            message = f"A track plays as at most {MOST_SEGMENTS} segments. Ask for a clip instead."
            raise Refusal("too_large", message)
        self._times.append(cut.time - self._zero)
        self._runs.append(cut.run)
        self._starts.append(cut.start)
        self._open, self._early_keyframe = cut, None

    def _measure(self, run: Outline) -> None:
        """Measure the bit rate of whole runs about a segment long, which is near the segments'."""
        headers = FRAGMENT_HEADER_BYTES + SAMPLE_HEADER_BYTES * run.sample_count
        self._measured_bytes += headers + run.byte_count
        self._measured_ticks += run.duration
        least = max(self._ticks(LEAST_SEGMENT_MS), 1)
        rate = self._measured_bytes * 8 * self._timescale // max(self._measured_ticks, least)
        self.peak_bits_per_s = max(self.peak_bits_per_s, rate)
        if self._measured_ticks >= least:
            self._measured_bytes = self._measured_ticks = 0

    def _last(self) -> Cut:
        return self._open or self._at(-1)

    def _at(self, n: int) -> Cut:
        return Cut(self._times[n] + self._zero, self._runs[n], Start(self._starts[n]))

    def _ticks(self, time_ms: int) -> int:
        return time_ms * self._timescale // 1000
