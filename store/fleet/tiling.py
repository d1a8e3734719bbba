"""Lays one camera's files along the time of day, so that each moment is shown once. No I/O."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fragline.spans import Span, merge_spans, overlap
from store.files.wall_clock import WallClock

LEAST_GAP_MS = 50  # less is rounding, or sound that is a little longer than its picture


class Piece(NamedTuple):
    """A span of a file in which its clock does not jump. Its own times are times of day."""

    from_ms: int
    to_ms: int
    file_id: str
    start_ms: int  # in the file

    @property
    def span(self) -> Span:
        return self.from_ms, self.to_ms

    @property
    def media_span(self) -> Span:
        return self.start_ms, self.start_ms + self.to_ms - self.from_ms

    def within(self, span: Span) -> "Piece":
        from_ms, to_ms = max(self.from_ms, span[0]), min(self.to_ms, span[1])
        return Piece(from_ms, to_ms, self.file_id, self.start_ms + from_ms - self.from_ms)


def pieces_of(file_id: str, clock: WallClock, shown: Sequence[Span]) -> Iterator[Piece]:
    """Yield the pieces of a file that shows these spans of its own time."""
    starts_ms = [media_ms for media_ms, _ in clock.anchors]
    for steady in zip(starts_ms, [*starts_ms[1:], 1 << 62], strict=True):
        for start_ms, end_ms in filter(None, (overlap(steady, each) for each in shown)):
            from_ms = clock.recorded_ms(start_ms)
            yield Piece(from_ms, from_ms + end_ms - start_ms, file_id, start_ms)


def tiled(pieces: Iterable[Piece], span: Span) -> list[Piece]:
    """Return pieces that cover what they can of a span, in order and with the fewest seams."""
    waiting, begun = sorted(pieces, reverse=True), list[tuple[int, Piece]]()
    at_ms, chosen = span[0], list[Piece]()
    while at_ms < span[1]:
        while waiting and waiting[-1].from_ms <= at_ms:
            heapq.heappush(begun, (-waiting[-1].to_ms, waiting.pop()))
        if begun and begun[0][1].to_ms > at_ms:
            # A seam goes where the later piece begins. That is a keyframe, and an overlap of
            # less than a frame then costs none.
            if chosen and (piece := begun[0][1]).from_ms < at_ms == chosen[-1].to_ms:
                chosen[-1] = chosen[-1].within((span[0], at_ms := piece.from_ms))
            chosen.append(begun[0][1].within((at_ms, span[1])))
            at_ms = chosen[-1].to_ms
        else:
            at_ms = waiting[-1].from_ms if waiting else span[1]
    return chosen


def joined(spans: Iterable[Span]) -> list[Span]:
    """Merge spans, also across what is too short to be a gap."""
    widened = merge_spans((start_ms, end_ms + LEAST_GAP_MS - 1) for start_ms, end_ms in spans)
    return [(start_ms, end_ms - LEAST_GAP_MS + 1) for start_ms, end_ms in widened]


def worth_telling(gaps: Iterable[Span]) -> list[Span]:
    return [gap for gap in gaps if gap[1] - gap[0] >= LEAST_GAP_MS]
