"""Cuts of several stored tracks, read as one track on a clip's timeline."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from math import inf, lcm

from fragline.mp4.codecs import SampleEntry, visual_boxes
from fragline.mp4.movie import Edits, Track
from fragline.timeline import TrackClock
from fragline.timeline.clock import divide_to_nearest
from stepruntime.decode.source import ParentChannel, SampleSource, TimedSample
from stepruntime.process.protocol import Cut

_MOST_TICKS_A_SECOND = 500_000  # so that an hour fits a sample's duration


class Joined(SampleSource):
    """Its first sample entry is that of `model`: the longest of the cuts of the largest size."""

    def __init__(self, cuts: Sequence[Cut], parent: ParentChannel) -> None:
        self.model, self._cuts = max(cuts, key=_worth), cuts
        self.looks: list[Track] = []  # for each sample entry, a track that has it alone
        self._descriptions: dict[object, int] = {}
        for track in (cut.track.track for cut in (self.model, *cuts)):
            for entry in track.entries:
                if (setup := _setup_of(track, entry)) not in self._descriptions:
                    self.looks.append(replace(track, entries=(entry,)))
                    self._descriptions[setup] = len(self.looks)
        # Every millisecond is then a whole tick, so the model's pictures keep their distances.
        timescale = lcm((track := self.model.track.track).timescale, 1000)
        timescale = timescale if timescale <= _MOST_TICKS_A_SECOND else track.timescale
        entries = tuple(look.entries[0] for look in self.looks)
        track = replace(track, timescale=timescale, entries=entries, edits=Edits())
        clock = TrackClock(timescale * 1000, 1000, 0)
        super().__init__(self.model.track._replace(track=track, clock=clock), parent)

    def tick_of(self, time_ms: int) -> int:
        return divide_to_nearest(time_ms * self.track_job.track.timescale, 1000)

    def samples(self, last_tick: float = inf) -> Iterator[TimedSample]:
        number, end_ms = 0, self._cuts[0].at_ms
        for cut in self._cuts:
            if cut.at_ms > end_ms:
                self.gaps.append((self.tick_of(end_ms), self.tick_of(cut.at_ms)))
            end_ms, unsent = cut.at_ms + cut.span[1] - cut.span[0], list[TimedSample]()
            # Nothing depends on what is decoded after the last that is shown. Without that, a
            # GOP that the cut ends in may still be copied.
            for sample in self.samples_in(cut):
                unsent.append(sample)
                for each in unsent if sample.is_shown else ():
                    yield each._replace(number=number)
                    number += 1
                unsent = [] if sample.is_shown else unsent

    def samples_in(self, cut: Cut) -> Iterator[TimedSample]:
        """Yield a cut's samples in decode order, and the hidden ones around it."""
        track, clock, timescale = cut.track.track, cut.track.clock, self.track_job.track.timescale
        shift = self.tick_of(cut.at_ms - cut.span[0])
        start, end = (self.tick_of(time_ms) + shift for time_ms in cut.span)
        descriptions = [self._descriptions[_setup_of(track, entry)] for entry in track.entries]

        def moved(tick: int) -> int:
            units = tick * clock.scale + clock.offset
            return divide_to_nearest(units * timescale, clock.rate) + shift

        has_keyframe = track.kind != "video"
        with closing(SampleSource(cut.track, self._parent)) as source:
            for own in source.samples(clock.last_tick_by(cut.span[1])):
                if not (has_keyframe := has_keyframe or own.is_keyframe):
                    continue
                times = {"start": moved(own.start), "end": moved(own.end), "pts": moved(own.pts)}
                sample = own._replace(**times, description=descriptions[own.description - 1])  # type: ignore[arg-type]
                if track.kind != "video":
                    yield sample.within(start, min(end, moved(own.shown_until)))
                elif own.is_shown and cut.span[0] <= clock.to_ms(own.start) < cut.span[1]:
                    shown_at = max(start, sample.start)  # it may be under a millisecond early
                    pts = shown_at if own.pts == own.start else sample.pts
                    yield sample._replace(start=shown_at, pts=pts, end=min(end, sample.end))
                else:  # a picture belongs to the span in which it was taken
                    yield sample._replace(is_shown=False)


def _worth(cut: Cut) -> tuple[int, int]:
    entry = cut.track.track.entries[0]
    return entry.width * entry.height, cut.span[1] - cut.span[0]


def _setup_of(track: Track, entry: SampleEntry) -> object:
    """Return what two entries share if one decoder reads both, and they look alike."""
    if track.kind != "video":
        return entry
    boxes = tuple(each for each in visual_boxes(entry).items() if each[0] != "btrt")
    return entry.codec, entry.width, entry.height, track.matrix, boxes
