"""Samples, whether a `moov` or a `moof` described them. Times are in the track's ticks."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, repeat
from operator import add, gt, sub
from typing import NamedTuple


class Sample(NamedTuple):
    offset: int  # of its bytes
    size: int
    duration: int
    composition_offset: int
    is_keyframe: bool
    description: int  # which sample entry, from 1


class Timing(NamedTuple):
    """What the timeline needs to know of a run, measured from its first decode time."""

    duration: int
    start: int  # of presentation
    end: int
    least_composition_offset: int
    first_keyframe: int | None  # its presentation time
    has_hole: bool  # in presentation order


@dataclass(slots=True)
class TrackRun:
    """One track's samples in one `traf`, or in the `moov`, as columns in decode order."""

    track_id: int
    description: int
    decode_time: int | None = None  # `tfdt`
    decode_time_is_32_bit: bool = False
    # Whether `offsets` count from the start of the file, not from the start of the body.
    is_absolute: bool = False
    offsets: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    durations: list[int] = field(default_factory=list)
    composition_offsets: list[int] = field(default_factory=list)
    keyframes: list[bool] = field(default_factory=list)

    @classmethod
    def of(cls, track_id: int, decode_time: int | None, samples: Iterable[Sample]) -> "TrackRun":
        """Make a run of one or more samples that share a description."""
        columns = map(list, zip(*samples, strict=True))
        offsets, sizes, durations, shifts, keys, descriptions = columns
        run = cls(track_id, descriptions[0], decode_time)
        run.offsets, run.sizes, run.durations = offsets, sizes, durations
        run.composition_offsets, run.keyframes = shifts, keys
        return run

    @classmethod
    def unpack(cls, track_id: int, packed: bytes) -> "TrackRun":
        data = zlib.decompress(packed)
        description, *values = struct.unpack(f"<{len(data) // 8}q", data)
        count = len(values) // 5
        skips, sizes, *times, keys = (values[n : n + count] for n in range(0, 5 * count, count))
        offsets = list(accumulate(map(add, skips, chain([0], sizes))))
        run = cls(track_id, description, offsets=offsets, sizes=sizes)
        (run.durations, run.composition_offsets), run.keyframes = times, list(map(bool, keys))
        return run

    def pack(self, base: int) -> bytes:
        """Return the samples in their stored form, with offsets that count from `base`."""
        places = zip(self.offsets, self.sizes, strict=True)
        offsets = [offset - base if size else 0 for offset, size in places]
        skips = map(sub, offsets, chain([0], map(add, offsets, self.sizes)))
        columns = (skips, self.sizes, self.durations, self.composition_offsets, self.keyframes)
        values = (self.description, *chain.from_iterable(columns))
        return zlib.compress(struct.pack(f"<{len(values)}q", *values), 1)

    @property
    def span(self) -> range:
        """Return the bytes from its first sample to its last. An empty sample lies nowhere."""
        places = [(each.offset, each.offset + each.size) for each in self.samples() if each.size]
        return range(min(places)[0], max(end for _, end in places)) if places else range(0)

    def __len__(self) -> int:
        return len(self.sizes)

    def samples(self) -> Iterator[Sample]:
        columns = (self.offsets, self.sizes, self.durations, self.composition_offsets)
        return map(Sample, *columns, self.keyframes, repeat(self.description))

    def head(self, count: int) -> "TrackRun":
        """Return a run of the first `count` samples."""
        return replace(
            self,
            offsets=self.offsets[:count],
            sizes=self.sizes[:count],
            durations=self.durations[:count],
            composition_offsets=self.composition_offsets[:count],
            keyframes=self.keyframes[:count],
        )

    def presentation_times(self, decode_time: int = 0) -> list[int]:
        decode_times = accumulate(self.durations, initial=decode_time)
        return list(map(add, decode_times, self.composition_offsets))

    def timing(self) -> Timing:
        starts = self.presentation_times()
        ends = list(map(add, starts, self.durations))
        is_reordered = any(self.composition_offsets)
        return Timing(
            duration=sum(self.durations),
            start=min(starts),
            end=max(ends),
            least_composition_offset=min(self.composition_offsets),
            first_keyframe=starts[self.keyframes.index(True)] if True in self.keyframes else None,
            has_hole=is_reordered and has_hole(zip(starts, ends, strict=True)),
        )


def has_hole(spans: Iterable[tuple[int, int]]) -> bool:
    starts, ends = zip(*sorted(spans), strict=True)
    return any(map(gt, starts[1:], ends))
