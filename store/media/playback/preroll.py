"""Times for the pictures that an edit list hides but a decoder needs. No I/O.

A player shows every picture that it decodes, so these are packed into the last ticks before the
first one that is shown, where they take no time that a viewer could see.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from fragline.mp4.samples import Sample, TrackRun


class Timed(NamedTuple):
    """A stored sample, with times in the track's ticks."""

    decode_time: int
    sample: Sample

    @property
    def start(self) -> int:
        return self.decode_time + self.sample.composition_offset


def timed(run: TrackRun, decode_time: int) -> list[Timed]:
    decode_times = accumulate(run.durations, initial=decode_time)
    return list(map(Timed, decode_times, run.samples()))


def packed(samples: Sequence[Timed], shown_from: int, reorder_ticks: int) -> list[Timed | None]:
    """Retime the samples that begin a trimmed video. Those that no shown one needs become None.

    No offset in the result is below `-reorder_ticks`.
    """
    keyframes = [n for n, each in enumerate(samples) if each.sample.is_keyframe]
    first = max((n for n in keyframes if samples[n].start <= shown_from), default=keyframes[0])
    # In an open GOP, pictures from before the keyframe refer to the GOP that is left out.
    needed = [n for n in range(first, len(samples)) if samples[n].start >= samples[first].start]
    hidden = sorted(
        (n for n in needed if samples[n].start < shown_from), key=lambda n: samples[n].start
    )
    starts = {n: shown_from - len(hidden) + rank for rank, n in enumerate(hidden)}
    result: list[Timed | None] = [None] * len(samples)
    following = samples[-1].decode_time + samples[-1].sample.duration
    for n in reversed(needed):
        start = starts.get(n, samples[n].start)
        latest = start + reorder_ticks if n in starts else samples[n].decode_time
        decode_time = min(latest, following - 1)
        sample = samples[n].sample._replace(
            duration=following - decode_time, composition_offset=start - decode_time
        )
        result[n], following = Timed(decode_time, sample), decode_time
    return result
