"""The file's timeline, advanced one `moof` at a time. docs/reference/time.md states the rules.

The state is small and does not grow with the file, so that it can be stored after every fragment.
"""

import json
import math
from dataclasses import dataclass, field, fields
from fractions import Fraction
from itertools import chain
from operator import add
from typing import NamedTuple, Self

from fragline.mp4.movie import Movie
from fragline.mp4.samples import Timing, TrackRun, has_hole
from fragline.mp4.verify import SampleGroup
from fragline.timeline.clock import TrackClock, divide_to_nearest
from fragline.timeline.track import TrackState

MAX_GAP_MS = 3_600_000
MAX_OVERLAP_MS = 500
STALL_MS = 30_000
LATE_ALLOWANCE_MS = 1000
LATE_SAMPLE_MAX_MS = 250
MAX_CUT_PICTURE_MS = 1000
_MAX_PRIMING_MS = 10_000
_MAX_EARLY_MARKS = 4096
_MAX_TICKS = 1 << 62  # leaves room in the database's 64-bit integers
_MAX_TIME_MS = 1 << 48
_TRACK_FIELDS = [each.name for each in fields(TrackState) if each.init]
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Placement(NamedTuple):
    """Where one run of samples fell on its track. Times are in the track's ticks."""

    track_id: int
    number: int  # among the track's runs
    box_offset: int
    box_size: int
    run_number: int  # among the runs of its box
    decode_time: int
    duration: int
    presentation_start: int
    first_keyframe: int | None
    shown_from: int | None  # samples that end by then are hidden
    gap_from: int | None  # nothing is shown from then until this run
    sample_count: int
    byte_count: int
    samples_before: int
    bytes_before: int
    packed_run: bytes | None = None  # for the store to fill in, if no box describes the run


class LateSpan(NamedTuple):
    track_id: int
    start_ms: int
    end_ms: int


@dataclass
class Advance:
    """What one or more groups of samples added."""

    placements: list[Placement] = field(default_factory=list)
    boundaries_ms: list[int] = field(default_factory=list)
    late_spans: list[LateSpan] = field(default_factory=list)
    warnings: list[tuple[str, str, int]] = field(default_factory=list)  # code, message, count


class _Placed(NamedTuple):
    run: TrackRun
    timing: Timing
    decode_time: int


@dataclass
class Timeline:
    rate: int  # units in a second
    tracks: dict[int, TrackState]
    zero: int | None = None  # units; None until it is fixed
    watermark: int = 0  # units after zero
    early_marks: list[int] = field(default_factory=list)  # the lead's, while zero is not fixed
    last_boundary_ms: int = 0
    reset_count: int = 0
    reset_shift: int = 0  # units
    is_sealed: bool = False
    latest_zero: int | None = None  # units; another camera of the recording starts by then

    @classmethod
    def of(cls, movie: Movie, latest_zero_s: Fraction | None = None) -> Self:
        rate = math.lcm(1000, movie.timescale, *(t.timescale for t in movie.tracks.values()))
        tracks = {}
        for track in movie.tracks.values():
            scale, edits = rate // track.timescale, track.edits
            offset = int(edits.delay_s * rate) - (edits.media_time or 0) * scale
            shown = (edits.media_time, edits.end)
            tracks[track.id] = TrackState(track.id, track.kind, scale, offset, *shown)
        latest_zero = None if latest_zero_s is None else round(latest_zero_s * rate)
        return cls(rate, tracks, latest_zero=latest_zero)

    # Units can pass 64 bits, which the standard library's JSON keeps and orjson does not.
    def dump(self) -> str:
        tracks = [{n: getattr(track, n) for n in _TRACK_FIELDS} for track in self.tracks.values()]
        return _to_json(vars(self) | {"tracks": tracks})

    @classmethod
    def load(cls, dumped: str) -> Self:
        state = json.loads(dumped)
        return cls(**state | {"tracks": {t["id"]: TrackState(**t) for t in state["tracks"]}})

    @property
    def watermark_ms(self) -> int:
        return divide_to_nearest(self.watermark * 1000, self.rate)

    @property
    def end_ms(self) -> int:
        return max(self.track_end_ms(track) for track in self._media)

    @property
    def shows_anything(self) -> bool:
        return any(track.first_shown is not None for track in self._media)

    def track_end_ms(self, track: TrackState) -> int:
        if track.presentation_end is None:
            return 0
        return max(0, self.clock(track.id).to_ms(track.presentation_end))

    def mark_ms(self, track: TrackState) -> int:
        return 0 if self.zero is None or track.mark is None else max(0, self._ms(track.mark))

    def reached_ms(self, kinds: tuple[str, ...]) -> float:
        """Return the time below which all that a step can expect of such tracks has arrived."""
        awaited = [t for t in self._media if t.kind in kinds and not t.is_stalled]
        # Until a keyframe has come, it is not known what the first picture is.
        marks = [self.mark_ms(track) if track.has_keyframe else 0 for track in awaited]
        return math.inf if self.is_sealed else min(marks, default=math.inf)

    def clock(self, track_id: int) -> TrackClock:
        track = self.tracks[track_id]
        zero = self._earliest_shown() if self.zero is None else self.zero
        return TrackClock(self.rate, track.scale, track.edit_offset - zero)

    def add(self, group: SampleGroup, advance: Advance) -> None:
        """Take the next `moof`, or the `moov`. After a refusal this timeline must be dropped."""
        if not group.runs:
            return
        placed: dict[int, list[_Placed]] = {}
        # Video goes first, so that it is the track which continues seamlessly over a reset.
        order = sorted(enumerate(group.runs), key=lambda each: self._rank(each[1]))
        for run_number, run in order:
            track, timing = self.tracks[run.track_id], group.timings[run_number]
            if track.has_ended:
                continue
            decode_time = self._decode_time(track, run, advance)
            if abs(decode_time) + timing.duration > _MAX_TICKS:
                raise group.box.invalid(f"has an unusable decode time for track {track.id}")
            if (here := _up_to_the_end(track, _Placed(run, timing, decode_time))) is None:
                continue
            self._hide_cut_picture(track, here)
            advance.placements.append(self._place(track, here, group, run_number))
            placed.setdefault(track.id, []).append(here)
        for track in self._media:
            if track.id in placed:
                self._note_late_samples(track, placed[track.id], advance)
                self._raise_mark(track, placed[track.id])
        if not self._fits_the_database():
            raise group.box.invalid("puts its samples unusably far from the start of the file")
        self._note_stalls(advance)
        self._publish(advance)

    def seal(self, advance: Advance) -> None:
        if self.zero is None:
            self._fix_zero(advance)
        self.is_sealed = True
        self.watermark = max(self.watermark, self._units(self.end_ms))

    @property
    def _media(self) -> list[TrackState]:
        return [track for track in self.tracks.values() if track.is_media]

    def _fits_the_database(self) -> bool:
        # Any time in the file must be a number of ticks that it can look up, on every track.
        end_ms = self.end_ms
        clocks = map(self.clock, self.tracks)
        ticks = (clock.last_tick_by(time_ms) for clock in clocks for time_ms in (0, end_ms))
        return end_ms <= _MAX_TIME_MS and max(map(abs, ticks)) <= _MAX_TICKS

    def _rank(self, run: TrackRun) -> int:
        return {"video": 0, "audio": 1}.get(self.tracks[run.track_id].kind, 2)

    def _units(self, time_ms: int) -> int:
        return time_ms * (self.rate // 1000)

    def _ms(self, units: int) -> int:
        return divide_to_nearest((units - (self.zero or 0)) * 1000, self.rate)

    def _earliest_shown(self) -> int:
        starts = (self.latest_zero, *(track.first_shown for track in self._media))
        return min((start for start in starts if start is not None), default=0)

    def _decode_time(self, track: TrackState, run: TrackRun, advance: Advance) -> int:
        if run.decode_time is None:
            return track.decode_end
        written = self._signed(track, run.decode_time, run.decode_time_is_32_bit)
        if track.resets_followed < self.reset_count and self._follow_reset(track, written):
            return written + track.shift
        jump = (written + track.shift - track.decode_end) * track.scale
        is_reset = not -self._units(MAX_OVERLAP_MS) <= jump <= self._units(MAX_GAP_MS)
        if is_reset and track.is_media and track.first_decode_time is not None:
            track.shift = track.decode_end - written
            self.reset_shift = track.shift * track.scale
            self.reset_count = track.resets_followed = self.reset_count + 1
            message = (
                f"The clock of track {track.id} jumped by {jump / self.rate:.3f} s. "
                "Later samples continue from the previous end."
            )
            advance.warnings.append(("discontinuity", message, 1))
        return written + track.shift

    def _signed(self, track: TrackState, written: int, is_32_bit: bool) -> int:
        # A 32-bit `tfdt` with its top bit set is a late time, or a small negative one.
        if not is_32_bit or written < 1 << 31:
            return written
        negative = written - (1 << 32)
        if track.first_decode_time is None:
            return negative if -negative * track.scale <= self._units(_MAX_PRIMING_MS) else written
        return min(written, negative, key=lambda each: abs(each + track.shift - track.decode_end))

    def _follow_reset(self, track: TrackState, written: int) -> bool:
        """Take the shift that another track fixed, unless this run is from before that reset."""
        shift = divide_to_nearest(self.reset_shift, track.scale)
        front = max(t.units(t.decode_end) for t in self._media if t.resets_followed)
        distance = abs(track.units(written + shift) - front)
        if distance > min(abs(track.units(written + track.shift) - front), self._units(MAX_GAP_MS)):
            return False
        track.shift, track.resets_followed = shift, self.reset_count
        return True

    def _hide_cut_picture(self, track: TrackState, placed: _Placed) -> None:
        """Hide the picture that an edit starts in, as FFmpeg does, unless it is a long still."""
        edit_start = track.shown_from
        if track.kind != "video" or edit_start is None or track.first_shown is not None:
            return
        if placed.decode_time + placed.timing.start < edit_start:
            spans = _presentation_spans([placed])
            cut_until = max(span for span in spans if span[0] < edit_start)[1]
            next_start = min([cut_until, *(start for start, _ in spans if start >= edit_start)])
            if 0 < (next_start - edit_start) * track.scale <= self._units(MAX_CUT_PICTURE_MS):
                track.shown_from = next_start

    def _place(
        self, track: TrackState, placed: _Placed, group: SampleGroup, run_number: int
    ) -> Placement:
        run, timing, decode_time = placed
        jump, gap_from = decode_time - track.decode_end, None
        if track.presentation_end is None:
            track.first_decode_time = decode_time
        elif jump < 0:
            # What came first stays on screen, so a result never depends on what comes later.
            hidden_until = track.presentation_end if track.shown_from is None else track.shown_from
            track.shown_from = max(track.presentation_end, hidden_until)
        elif jump >= max(track.last_duration, 1):  # anything less is jitter
            gap_from = track.presentation_end
        keyframe = timing.first_keyframe
        placement = Placement(
            track_id=track.id,
            number=track.segment_count,
            box_offset=group.box.offset,
            box_size=group.box.size,
            run_number=run_number,
            decode_time=decode_time,
            duration=timing.duration,
            presentation_start=decode_time + timing.start,
            first_keyframe=None if keyframe is None else decode_time + keyframe,
            shown_from=track.shown_from,
            gap_from=gap_from,
            sample_count=len(run),
            byte_count=sum(run.sizes),
            samples_before=track.sample_count,
            bytes_before=track.byte_count,
        )
        _extend(track, placed, placement)
        return placement

    def _note_late_samples(self, track: TrackState, runs: list[_Placed], advance: Advance) -> None:
        if self.zero is None or self.watermark == 0:
            return
        watermark = self.zero + self.watermark
        if all(track.units(each.decode_time + each.timing.start) >= watermark for each in runs):
            track.late_from, track.late_length = None, 0
            return
        count, too_late = 0, []
        for start, end in _presentation_spans(runs):
            start, end = track.units(start), track.units(end)
            if end > watermark or start == watermark:
                track.late_from, track.late_length = None, 0
                continue
            count += 1
            track.late_from = start if track.late_from is None else min(track.late_from, start)
            track.late_length += min(end - start, self._units(LATE_SAMPLE_MAX_MS))
            if track.late_length > self._units(LATE_ALLOWANCE_MS):
                too_late += [track.late_from, end]
        if count:
            message = f"Samples of track {track.id} came after the watermark had passed them."
            advance.warnings.append(("late_samples", message, count))
        if too_late:
            start_ms, end_ms = max(0, self._ms(min(too_late))), max(0, self._ms(max(too_late)))
            advance.late_spans.append(LateSpan(track.id, start_ms, end_ms))

    def _raise_mark(self, track: TrackState, runs: list[_Placed]) -> None:
        is_whole = (
            runs[0].run.keyframes[0]
            and sum(len(each.run) for each in runs) >= 2
            and not (has_hole(_presentation_spans(runs)) if runs[1:] else runs[0].timing.has_hole)
        )
        if is_whole:
            mark = track.units(max(each.decode_time + each.timing.end for each in runs))
        else:
            mark = track.units(track.decode_end + track.least_composition_offset)
        if track.shown_until is not None:
            mark = min(mark, track.units(track.shown_until))
        track.mark = mark if track.mark is None else max(track.mark, mark)
        track.latest_start = track.units(runs[0].decode_time)
        for _, timing, decode_time in runs:
            track.add_span(track.units(decode_time), track.units(decode_time + timing.duration))

    def _note_stalls(self, advance: Advance) -> None:
        media, stall_length = self._media, self._units(STALL_MS)
        for track in media:
            others = [other for other in media if other is not track]
            is_stalled = any(other.lead_over(track.mark) > stall_length for other in others)
            if is_stalled and not track.is_stalled:
                message = f"Track {track.id} fell over 30 s behind; windows go on without it."
                advance.warnings.append(("track_stalled", message, 1))
            track.is_stalled = is_stalled
            marks = [other.mark for other in others if other.mark is not None]
            least = min(marks, default=track.mark) if len(marks) == len(others) else None
            track.forget_spans(least, stall_length)

    def _publish(self, advance: Advance) -> None:
        """Turn the marks into a boundary and a watermark."""
        flowing = [track for track in self._media if not track.is_stalled]
        lead = min(flowing, key=lambda track: track.kind != "video", default=None)
        if lead and lead.mark is not None:
            if self.zero is not None:
                self._add_boundary(lead.mark, advance)
            elif self.early_marks[-1:] != [lead.mark] and len(self.early_marks) < _MAX_EARLY_MARKS:
                self.early_marks.append(lead.mark)
        if self.zero is None and flowing and all(t.first_shown is not None for t in flowing):
            self._fix_zero(advance)
        if self.zero is not None:
            marks = (0 if t.mark is None else t.mark - self.zero for t in flowing)
            self.watermark = max(self.watermark, min(marks, default=0))

    def _fix_zero(self, advance: Advance) -> None:
        self.zero = self._earliest_shown()
        for mark in self.early_marks:
            self._add_boundary(mark, advance)
        self.early_marks = []

    def _add_boundary(self, mark: int, advance: Advance) -> None:
        boundary_ms = self._ms(mark)
        if boundary_ms > self.last_boundary_ms:
            self.last_boundary_ms = boundary_ms
            advance.boundaries_ms.append(boundary_ms)


def _up_to_the_end(track: TrackState, placed: _Placed) -> _Placed | None:
    """Return the samples up to the last that the edit list shows, in decode order, if any."""
    run, timing, decode_time = placed
    least_offset = min(track.least_composition_offset, timing.least_composition_offset, 0)
    until = track.shown_until
    if until is None or decode_time + timing.duration + least_offset < until:
        return placed
    track.has_ended = True
    numbered = enumerate(run.presentation_times(decode_time), 1)
    shown = run.head(max((count for count, start in numbered if start < until), default=0))
    return _Placed(shown, shown.timing(), decode_time) if shown else None


def _extend(track: TrackState, placed: _Placed, placement: Placement) -> None:
    run, timing, decode_time = placed
    start, end = decode_time + timing.start, decode_time + timing.end
    if track.shown_until is not None:
        end = min(end, track.shown_until)
    if track.shown_from is None or end > track.shown_from or start >= track.shown_from:
        shown = track.units(start if track.shown_from is None else max(start, track.shown_from))
        track.first_shown = shown if track.first_shown is None else min(track.first_shown, shown)
    track.decode_end = decode_time + timing.duration
    track.presentation_end = (
        end if track.presentation_end is None else max(track.presentation_end, end)
    )
    track.last_duration = run.durations[-1]
    track.least_composition_offset = min(
        track.least_composition_offset, timing.least_composition_offset
    )
    track.has_keyframe |= timing.first_keyframe is not None
    track.segment_count += 1
    track.sample_count += placement.sample_count
    track.byte_count += placement.byte_count


def _presentation_spans(runs: list[_Placed]) -> list[tuple[int, int]]:
    starts = [t for each in runs for t in each.run.presentation_times(each.decode_time)]
    durations = chain.from_iterable(each.run.durations for each in runs)
    return list(zip(starts, map(add, starts, durations), strict=True))
