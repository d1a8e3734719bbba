"""What the timeline remembers about one track.

Two units appear. *Ticks* are the track's own, after any clock reset has been undone. *Units* are
the timeline's, after edit lists: every track's tick is a whole number of them.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter

from fragline.mp4.movie import OPEN_END

_MAX_SPANS = 4096


@dataclass(slots=True)
class TrackState:
    id: int
    kind: str
    scale: int  # units in a tick
    edit_offset: int  # units

    # In ticks.
    shown_from: int | None = None  # hidden by the edit list, or by earlier samples, until then
    shown_until: int | None = None  # hidden by the edit list from then on
    first_decode_time: int | None = None
    decode_end: int = 0
    presentation_end: int | None = None
    last_duration: int = 0
    least_composition_offset: int = 0
    shift: int = 0  # added to each `tfdt`

    # In units.
    first_shown: int | None = None
    mark: int | None = None
    latest_start: int = 0  # of its latest `moof`
    recent_spans: list[list[int]] = field(default_factory=list)  # where it has samples
    late_from: int | None = None  # where its present row of late samples began
    late_length: int = 0

    resets_followed: int = 0
    is_stalled: bool = False
    has_keyframe: bool = False
    has_ended: bool = False  # its edit list hides all that may still come
    segment_count: int = 0
    sample_count: int = 0
    byte_count: int = 0

    # A running total of the spans' lengths at the start of each, so that none is ever summed.
    _totals: list[int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        lengths = (end - start for start, end in self.recent_spans)
        self._totals = list(accumulate(lengths, initial=0))[:-1]

    @property
    def is_media(self) -> bool:
        return self.kind in ("video", "audio")

    @property
    def shown_ticks(self) -> range:
        """Return the ticks from the first shown sample to the end of the edit, if any is shown."""
        if self.first_shown is None:
            return range(0)
        first = (self.first_shown - self.edit_offset) // self.scale
        return range(first, self.shown_until or OPEN_END)

    def units(self, ticks: int) -> int:
        return ticks * self.scale + self.edit_offset

    def add_span(self, start: int, end: int) -> None:
        spans = self.recent_spans
        if spans and (start <= spans[-1][1] or len(spans) == _MAX_SPANS):
            spans[-1][1] = max(spans[-1][1], end)
        else:
            self._totals.append(self._total_at(start))
            spans.append([start, end])

    def lead_over(self, mark: int | None) -> int:
        """Return the length of its samples between another track's mark and its last `moof`."""
        if not self.recent_spans or (mark is not None and mark >= self.latest_start):
            return 0
        before = self._totals[0] if mark is None else self._total_at(mark)
        return self._total_at(self.latest_start) - before

    def _total_at(self, time: int) -> int:
        index = bisect_left(self.recent_spans, time, key=itemgetter(0)) - 1
        if index < 0:
            return self._totals[0] if self._totals else 0
        start, end = self.recent_spans[index]
        return self._totals[index] + min(end, time) - start

    def forget_spans(self, least_other_mark: int | None, stall_length: int) -> None:
        """Keep only the spans that can still decide whether another track is stalled."""
        spans = self.recent_spans
        while len(spans) > 1 and (
            (least_other_mark is not None and spans[0][1] <= least_other_mark)
            or self.lead_over(spans[1][0]) > stall_length
        ):
            del spans[0], self._totals[0]
