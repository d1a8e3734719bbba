"""Gathers what files, cards and earlier requests say of each camera around a clip's span."""

from collections import defaultdict
from collections.abc import Sequence

from fragline.spans import Span, overlap
from store.clips.rules import Fetchable, Gap, Known
from store.clock.times import time_of_day_ms
from store.database import Reader
from store.database.schema import CardRow, ClipRow, RequestRow
from store.files.model import load_file
from store.files.wall_clock import WallClock
from store.fleet import footage
from store.fleet.cards import OnCard, recordings_within
from store.fleet.footage import Filmed
from store.fleet.requests import pending_of

# A camera shows a loop file only once it is closed, and that may be this long after a moment in it.
SETTLE_MS = 300_000

_NO_END_MS = 1 << 62
_ORDER_OF_REASONS = ("unreadable", "overwritten", "deleted")

ByCamera = dict[str | None, Known]


def survey(
    reader: Reader, clip: ClipRow, cards: Sequence[CardRow], own: Sequence[RequestRow], now_ms: int
) -> ByCamera:
    """Return what is known of the clip's cameras. `own` are its requests so far."""
    span, known = (clip.from_ms, clip.to_ms), defaultdict[str | None, Known](Known)
    near = (span[0] - SETTLE_MS, span[1] + SETTLE_MS)
    for file in footage.filmed_within(reader, clip.org_id, clip.stream, near):
        _add_file(reader, known[file.camera], file, span, now_ms)
    listed_until_ms = dict[str, int]()
    for card in cards:
        recordings = recordings_within(reader, card, near)
        of_card = [each for each in own if each.card_id == card.id and each.status != "pending"]
        asked = [*pending_of(reader, card.id), *of_card]
        for each in recordings:
            its_own = [request for request in asked if request.recording_id == each.id]
            _add_recording(reader, [known[camera] for camera in each.cameras], each, its_own)
        by_heartbeat_ms = time_of_day_ms(card.listed_at_ms or 0) - SETTLE_MS
        # A list is sent oldest first, so one recording vouches for the time before it.
        listed_until_ms[card.id] = max([by_heartbeat_ms, *(each.start_ms for each in recordings)])
    cameras = clip.cameras or {*known, *(c for card in cards for c in card.cameras)} or {None}
    for camera in cameras:
        has_it = [card for card in cards if camera in card.cameras or not card.cameras]
        if has_it:
            known[camera].listed_until_ms = max(listed_until_ms[card.id] for card in has_it)
        else:
            latest_ms = footage.latest_start_ms(reader, clip.org_id, clip.stream, camera) or 0
            known[camera].listed_until_ms = max(latest_ms, time_of_day_ms(now_ms) - SETTLE_MS)
        known[camera].lost.sort(key=lambda gap: _ORDER_OF_REASONS.index(gap.reason))
    return {camera: known[camera] for camera in cameras}


def _add_file(reader: Reader, known: Known, file: Filmed, span: Span, now_ms: int) -> None:
    recorded = (file.recorded_at_ms, file.recorded_until_ms)
    if file.status in ("failed", "deleted"):
        known.lost.append(Gap(*recorded, "deleted" if file.status == "deleted" else "unreadable"))
        return
    is_excerpt_in_part = file.request_id and file.status == "receiving"  # its time may yet change
    if overlap(recorded, span) and not is_excerpt_in_part:
        known.stored += footage.exact_pieces(reader, file)
    if file.status == "receiving" and not file.request_id:
        stated_ms = WallClock.load(file.clock).clues.length_ms
        is_moving = now_ms - file.updated_at_ms < SETTLE_MS
        length_ms = (
            stated_ms if stated_ms and stated_ms > file.length_ms else _NO_END_MS * is_moving
        )
        known.arriving.append((recorded[0] + file.length_ms, recorded[0] + length_ms))


def _add_recording(
    reader: Reader, cameras: list[Known], recording: OnCard, asked: Sequence[RequestRow]
) -> None:
    start_ms = _start_ms(reader, recording, asked)
    span = (start_ms, start_ms + recording.end_ms - recording.start_ms)

    def spans_of(*statuses: str) -> list[Span]:
        wanted = (each for each in asked if each.status in statuses)
        return [(start_ms + each.start_ms, start_ms + each.end_ms) for each in wanted]

    for known in cameras:
        known.coming += spans_of("pending")
        known.lost += [Gap(*each, "unreadable") for each in spans_of("unreadable")]
        known.lost += [Gap(*each, "overwritten") for each in spans_of("overwritten")]
        if recording.is_gone:
            known.lost.append(Gap(*span, "overwritten"))
        elif recording.file_status == "receiving":
            known.arriving.append(span)
        elif recording.file_status == "failed":
            known.lost.append(Gap(*span, "unreadable"))
        elif not recording.is_stored:
            answered = spans_of("delivered", "unreadable", "overwritten")
            known.fetchable.append(Fetchable(recording.card_id, recording.id, span, answered))


def _start_ms(reader: Reader, recording: OnCard, asked: Sequence[RequestRow]) -> int:
    """Return when a recording began. Its own excerpt knows best, as that may have had a fix."""
    for request in asked:
        if request.status == "delivered" and request.file_id:
            clock = WallClock.load(load_file(reader, request.file_id).clock)
            return clock.recorded_ms(0) - clock.clues.skipped_ms
    return recording.start_ms
