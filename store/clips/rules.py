"""What one camera's part of a clip is made of, what must be fetched for it, and what is lost.

No I/O and no clock of its own. All times are times of day.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fragline.resources import GapReason
from fragline.spans import Span, overlap, without
from store.fleet.tiling import Piece, tiled, worth_telling

# By so much may a device's reading of a recording's length differ from that of its pictures.
_SLIVER_MS = 200


class Fetchable(NamedTuple):
    """A recording that is only on its card."""

    card_id: str
    id: str
    span: Span
    asked: Sequence[Span]  # already, and so not again


class Fetch(NamedTuple):
    recording: Fetchable
    span: Span

    @property
    def media_span(self) -> Span:
        return self.span[0] - self.recording.span[0], self.span[1] - self.recording.span[0]


class Gap(NamedTuple):
    from_ms: int
    to_ms: int
    reason: GapReason


@dataclass
class Known:
    """All that is known of one camera around a clip's span."""

    stored: list[Piece] = field(default_factory=list)
    fetchable: list[Fetchable] = field(default_factory=list)  # the best to ask first
    coming: list[Span] = field(default_factory=list)  # asked for, and not yet here
    arriving: list[Span] = field(default_factory=list)  # what uploads under way may still bring
    lost: list[Gap] = field(default_factory=list)  # the reason that says most first
    listed_until_ms: int = 0  # all that began before is among these


class Part(NamedTuple):
    sources: list[Piece]
    gaps: list[Gap]  # as they would be if nothing more came
    fetches: list[Fetch]
    is_settled: bool  # nothing more can come, beyond what is asked of a card

    @property
    def was_recorded(self) -> bool:
        return bool(self.sources) or any(gap.reason != "not_recorded" for gap in self.gaps)


def plan_part(known: Known, span: Span) -> Part:
    sources = tiled(known.stored, span)
    missing = without([span], (piece.span for piece in sources))
    fetches, unasked = list[Fetch](), without(missing, known.coming)
    for recording in known.fetchable:
        needs = filter(None, (overlap(each, recording.span) for each in unasked))
        needs = filter(lambda need: not _is_sliver(need, recording.span, span), needs)
        fetches += [Fetch(recording, need) for need in without(needs, recording.asked)]
        unasked = without(unasked, (fetch.span for fetch in fetches))
    on_its_way = [*known.coming, *(fetch.span for fetch in fetches)]
    elsewhere = worth_telling(without(missing, on_its_way))
    is_unknown = any(end_ms > known.listed_until_ms for _, end_ms in elsewhere)
    is_arriving = any(overlap(gap, each) for gap in elsewhere for each in known.arriving)
    undelivered = [*on_its_way, *known.arriving]
    if is_unknown:
        undelivered.append((max(span[0], known.listed_until_ms), span[1]))
    reasons = [*(Gap(*each, "not_delivered") for each in undelivered), *known.lost]
    gaps = sorted(gap for each in worth_telling(missing) for gap in _explained(each, reasons))
    return Part(sources, _merged(gaps), fetches, not (is_unknown or is_arriving))


def _is_sliver(need: Span, recording: Span, span: Span) -> bool:
    """Return whether all that is missing of a recording is an edge, beside what is stored of it."""
    is_at_edge = need[0] == recording[0] or need[1] == recording[1]
    return need[1] - need[0] < _SLIVER_MS and is_at_edge and need != overlap(recording, span)


def _explained(gap: Span, reasons: Sequence[Gap]) -> Iterator[Gap]:
    left = [gap]
    for from_ms, to_ms, reason in [*reasons, Gap(*gap, "not_recorded")]:
        # A reason takes with it what would be left over, if that is too short to be told.
        reach = (from_ms - _SLIVER_MS, to_ms + _SLIVER_MS)
        for each in left:
            if (inside := overlap(each, (from_ms, to_ms))) and _is_worth_a_reason(inside, each):
                start_ms = each[0] if reach[0] < each[0] else inside[0]
                told = (start_ms, each[1] if each[1] < reach[1] else inside[1])
                left = without(left, [told])
                yield Gap(*told, reason)


def _is_worth_a_reason(inside: Span, gap: Span) -> bool:
    return inside[1] - inside[0] >= _SLIVER_MS or inside == gap


def _merged(gaps: Sequence[Gap]) -> list[Gap]:
    """Join the gaps that follow each other for the same reason, as those of two loop files do."""
    joined = list[Gap]()
    for gap in gaps:
        if joined and joined[-1][1:] == (gap.from_ms, gap.reason):
            gap = joined.pop()._replace(to_ms=gap.to_ms)
        joined.append(gap)
    return joined
