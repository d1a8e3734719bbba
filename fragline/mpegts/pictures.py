"""The pictures in a video track's PES packets, and the times at which they are decoded."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from fragline.bitstream.video import Syntax
from fragline.mp4.verify import MAX_SAMPLE_S
from fragline.mpegts.program import CLOCK_RATE, Pes, unwrapped

USUAL_TICKS = CLOCK_RATE // 25

_MOST_STEP_BACK = CLOCK_RATE // 2
_LONGEST_TICKS = MAX_SAMPLE_S * CLOCK_RATE


@dataclass(slots=True)
class Picture:
    units: list[bytes]
    start: int | None  # the number of its first packet, if a PES packet begins with it
    pts: int | None = None  # unwrapped, as is the next
    dts: int | None = None
    has_slice: bool = False
    is_keyframe: bool = False
    lost_count: int = 0

    @property
    def size(self) -> int:
        return sum(map(len, self.units)) + 4 * len(self.units)

    @property
    def ticks(self) -> int:
        """Return when a picture with a time is decoded."""
        return (self.pts or 0) if self.dts is None else self.dts

    def is_after_reset(self, earlier_ticks: int) -> bool:
        step = self.ticks - earlier_ticks
        # With no decode time stated, reordering alone can step back.
        may_reorder = self.dts is None and not self.is_keyframe
        return abs(step) > _LONGEST_TICKS or (step < -_MOST_STEP_BACK and not may_reorder)


def pictures_in(track: list[Pes], syntax: Syntax, near_ticks: int) -> list[Picture]:
    """Return the pictures that have begun. The last may go on in packets that are to come."""
    pictures: list[Picture] = []
    for pes, data in _joined(track):
        before, *units = data.split(b"\0\0\1")
        if pictures and (rest := before.rstrip(b"\0")):  # a PES packet may begin inside a unit
            pictures[-1].units[-1] += rest
        is_timed = pes.pts is not None
        for unit in filter(None, (each.rstrip(b"\0") for each in units)):
            begins = syntax.is_prefix(unit) or syntax.is_first_slice(unit)
            if not pictures or (begins and pictures[-1].has_slice):
                pictures.append(Picture([], pes.unit.first if is_timed else None))
            picture = pictures[-1]
            picture.units.append(unit)
            if not picture.has_slice and is_timed and pes.pts is not None:
                picture.pts, is_timed = unwrapped(pes.pts, near_ticks), False
                dts = None if pes.dts is None else unwrapped(pes.dts, picture.pts)
                is_near = dts is not None and abs(picture.pts - dts) < _LONGEST_TICKS // 2
                picture.dts, near_ticks = dts if is_near else None, picture.pts
            picture.has_slice |= syntax.is_slice(unit)
        if pictures:
            pictures[-1].lost_count += pes.unit.lost_count
    for picture in pictures:
        picture.is_keyframe = syntax.is_keyframe(picture.units)
    return [picture for picture in pictures if picture.has_slice]


def _joined(track: list[Pes]) -> Iterator[tuple[Pes, bytes]]:
    """Yield each PES packet that has a new time, with the data of those that continue it."""
    starts = [n for n, pes in enumerate(track) if not n or pes.pts not in (None, track[n - 1].pts)]
    for first, end in pairwise([*starts, len(track)]):
        yield track[first], b"".join(pes.data for pes in track[first:end])


def times_of(
    pictures: list[Picture], next_ticks: int | None, usual_ticks: int
) -> tuple[list[int], list[int]]:
    """Return when each is shown, and when each is decoded and the last one ends.

    The first has a time. `next_ticks` is the decode time that follows, if the clock goes on.
    """
    shown, decoded = list[int](), list[int]()
    for picture in pictures:
        is_timed = picture.pts is not None
        decoded.append(picture.ticks if is_timed else decoded[-1] + usual_ticks)
        shown.append(shown[-1] + usual_ticks if picture.pts is None else picture.pts)
    if decoded != sorted(decoded):  # only the times of showing are stated
        decoded, next_ticks = sorted(decoded), None
    for number in range(1, len(decoded)):
        decoded[number] = max(decoded[number], decoded[number - 1] + 1)
    if next_ticks is None or next_ticks <= decoded[-1]:
        next_ticks = decoded[-1] + usual_step(shown, usual_ticks)
    return shown, [*decoded, next_ticks]


def usual_step(times: list[int], otherwise: int) -> int:
    steps = [later - earlier for earlier, later in pairwise(sorted(set(times)))]
    return min(median_low(steps), _LONGEST_TICKS) if steps else otherwise
