"""Which times of a stream are on the server, and which only on a card."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from fragline import resources as r
from fragline.spans import Span, overlap, without
from store.clock.times import time_of_day_ms
from store.database import Reader
from store.fleet import footage
from store.fleet.cards import cards_of, recordings_within
from store.fleet.footage import shown_period, shown_piece
from store.fleet.tiling import Piece, joined, tiled, worth_telling

_MARKED_KINDS = ("event", "manual")


@dataclass
class _Lane:
    pieces: list[Piece] = field(default_factory=list)
    on_card: list[Span] = field(default_factory=list)
    by_kind: dict[str | None, list[Span]] = field(default_factory=lambda: defaultdict(list))


def coverage_of(
    reader: Reader, org_id: str, stream: str, span: Span, with_files: bool
) -> r.Coverage:
    footage.check_stream_exists(reader, org_id, stream)
    lanes = defaultdict[str | None, _Lane](_Lane)
    for file in footage.filmed_within(reader, org_id, stream, span):
        for piece in (each for each in file.pieces() if overlap(each.span, span)):
            lanes[file.camera].pieces.append(piece := piece.within(span))
            lanes[file.camera].by_kind[(file.labels or {}).get("kind")].append(piece.span)
    for card in cards_of(reader, org_id, stream):
        for each in recordings_within(reader, card, span):
            end_ms = time_of_day_ms(card.seen_at_ms) if each.is_open else each.end_ms
            inside = overlap((each.start_ms, end_ms), span)
            if inside and not (each.is_gone or each.is_stored):
                for lane in (lanes[camera] for camera in each.cameras):
                    lane.on_card.append(inside)
                    lane.by_kind[each.kind].append(inside)
    cameras = [_shown(name, lanes[name], span, with_files) for name in in_order(lanes)]
    return {**shown_period(span), "stream": stream, "cameras": cameras}


def in_order(cameras: Iterable[str | None]) -> list[str | None]:
    return sorted(cameras, key=lambda name: (name != "front", name or ""))


def _shown(camera: str | None, lane: _Lane, span: Span, with_files: bool) -> r.CameraCoverage:
    on_server = joined(piece.span for piece in lane.pieces)
    events = sorted((each, kind) for kind in _MARKED_KINDS for each in joined(lane.by_kind[kind]))
    shown: r.CameraCoverage = {
        "camera": camera,
        "on_server": [*map(shown_period, on_server)],
        "on_device": [*map(shown_period, worth_telling(without(joined(lane.on_card), on_server)))],
        "events": [{**shown_period(each), "kind": kind} for each, kind in events],
    }
    if with_files:
        shown["files"] = [*map(shown_piece, tiled(lane.pieces, span))]
    return shown
