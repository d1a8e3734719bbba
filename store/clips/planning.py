"""Takes a clip from its request to its plan: asks cards for what is missing, and waits for it.

A plan is made anew from the rows each time, under the stream's lock, so it may be made any time.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from fragline import resources as r
from fragline.errors import Refusal
from fragline.spans import merge_spans
from store.access import audit
from store.access.audit import Actor
from store.clips import making
from store.clips.model import (
    ClipPart,
    end_clip,
    get_clip,
    load_clip,
    lock_clip,
    record_clip_event,
    requests_of,
    withdraw_requests,
)
from store.clips.rules import Part, plan_part
from store.clips.survey import survey
from store.clock.times import iso_time, iso_time_of_day, time_of_day_ms
from store.database import Database, Reader, Transaction
from store.database.schema import CardRow, ClipRow, RequestRow, clips
from store.files.model import CLIPS_SIGNAL, find_file
from store.files.new_files import lock_stream
from store.fleet import cards, footage, requests
from store.fleet.coverage import in_order
from store.fleet.footage import shown_period
from store.idempotency import earlier_resource
from store.ids import new_id
from store.runs.pipelines import get_active_pipeline
from store.states import CLIP

_SOON_MS, _LATER_MS = 1000, 30_000  # until the next look, if nothing calls for one
_IS_WAITING = (clips.c.status == "waiting_for_device") & clips.c.due_ms.is_not(None)
_DUE = select(clips.c.id).where(_IS_WAITING, clips.c.due_ms <= bindparam("now_ms")).limit(100)
_OF_STREAM = (
    select(clips.c.id)
    .filter_by(org_id=bindparam("org_id"), stream=bindparam("stream"))
    .where(clips.c.due_ms.is_not(None), clips.c.status + "" == "waiting_for_device")
)


class ClipRequest(NamedTuple):
    stream: str
    from_ms: int
    to_ms: int
    cameras: list[str] | None
    pipeline_id: str | None
    hold: str | None
    wait_ms: int  # for footage, counted from the span's end if that is still to come


def create_clip(
    tx: Transaction, org_id: str, asked: ClipRequest, actor: Actor, idempotency_key: str | None
) -> tuple[ClipRow, bool]:
    """Return the clip, and whether it is new."""
    clip_id = new_id()
    if earlier := earlier_resource(tx, org_id, "clip", idempotency_key, asked._asdict(), clip_id):
        return get_clip(tx, org_id, earlier), False
    footage.check_stream_exists(tx, org_id, asked.stream)
    footage.check_cameras(tx, org_id, asked.stream, asked.cameras or ())
    if asked.pipeline_id:
        get_active_pipeline(tx, org_id, asked.pipeline_id)
    lock_stream(tx, org_id, asked.stream)
    ahead_ms = max(0, asked.to_ms - time_of_day_ms(tx.now_ms))
    row = asked._asdict() | {"id": clip_id, "org_id": org_id, "status": "waiting_for_device"}
    row["hold"] = asked.hold and {"reason": asked.hold, "actor": list(actor)}
    row["wait_until_ms"] = tx.now_ms + ahead_ms + asked.wait_ms
    del row["wait_ms"]
    tx.insert(clips, [row | {"parts": [], "attempt": 0, "created_at_ms": tx.now_ms}])
    about = {"clip_id": clip_id, "stream": asked.stream, **shown_period(asked[1:3])}
    audit.record(tx, org_id, actor, "clip.created", None, **about)
    record_clip_event(tx, load_clip(tx, clip_id), "created")
    advance_clip(tx, clip_id)
    if (clip := load_clip(tx, clip_id)).error and clip.error["code"] == "no_footage":
        raise Refusal("no_footage", clip.error["message"])
    return clip, True


def take_report(tx: Transaction, name: cards.CardName, report: cards.Report) -> r.FootageRequests:
    """Store what a device says of its card, and return what is then asked of it."""
    cards.take_report(tx, name, report)
    for clip_id in tx.values(str, _OF_STREAM, org_id=name.org_id, stream=name.stream):
        advance_clip(tx, clip_id)
    return requests.asked_of(tx, name.id)


async def advance_for_ever(database: Database) -> None:
    with database.signals.watch(CLIPS_SIGNAL) as watch:
        while True:
            due_ids = await database.read_inline(Reader.values, str, _DUE, now_ms=database.clock())
            for clip_id in due_ids:
                await database.write(advance_clip, clip_id)
            if not due_ids:
                await watch.wait()


def advance_clip(tx: Transaction, clip_id: str) -> None:
    clip = load_clip(tx, clip_id)
    lock_stream(tx, clip.org_id, clip.stream)
    if (clip := lock_clip(tx, clip_id)).status != "waiting_for_device":
        return
    for request in requests_of(tx, clip.id):
        if request.status == "pending":
            _settle(tx, request)
    known_cards, span = cards.cards_of(tx, clip.org_id, clip.stream), (clip.from_ms, clip.to_ms)
    known = survey(tx, clip, known_cards, requests_of(tx, clip.id), tx.now_ms)
    parts = {camera: plan_part(known[camera], span) for camera in in_order(known)}
    shown = [
        ClipPart(camera, part.sources, part.gaps).dump()
        for camera, part in parts.items()
        if clip.cameras or part.was_recorded
    ]
    is_whole = all(gap.reason != "not_delivered" for part in parts.values() for gap in part.gaps)
    is_whole &= all(part.is_settled and not part.fetches for part in parts.values())
    if not is_whole and tx.now_ms < clip.wait_until_ms:
        _wait(tx, clip, [*parts.values()], known_cards, shown)
    elif any(part.sources for part in parts.values()):
        status = CLIP.check(clip.status, "processing")
        tx.update(clips, clip.id, status=status, parts=shown, waiting=None, due_ms=tx.now_ms)
        withdraw_requests(tx, clip)
        tx.wakes.add(making.SIGNAL)
    else:
        end_clip(tx, clip, "failed", parts=shown, error=_why_empty(clip, [*parts.values()]))


def _settle(tx: Transaction, request: RequestRow) -> None:
    """Close a pending request if it has been met, or no longer can be."""
    if request.file_id:
        requests.settle(tx, request)
    elif (recording := cards.find_recording(tx, request.card_id, request.recording_id)) is None:
        requests.close(tx, request, "withdrawn")
    elif recording.is_gone:
        requests.close(tx, request, "overwritten")
    elif (whole := recording.file_id and find_file(tx, recording.file_id)) and (
        whole.status != "deleted"
    ):
        requests.close(tx, request, "delivered")


def _wait(
    tx: Transaction,
    clip: ClipRow,
    parts: Sequence[Part],
    known_cards: Sequence[CardRow],
    shown: list[dict[str, object]],
) -> None:
    by_recording: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for fetch in (fetch for part in parts for fetch in part.fetches):
        by_recording.setdefault(fetch.recording[:2], []).append(fetch.media_span)
    for (card_id, recording_id), spans in by_recording.items():
        for span in merge_spans(spans):  # the cameras of one file need the same
            requests.ask(tx, clip.id, card_id, recording_id, span)
    waiting = _why_waiting(tx, clip, parts, known_cards)
    # A live push, or an upload, says nothing until its file ends.
    is_near = abs(time_of_day_ms(tx.now_ms) - clip.to_ms) < _LATER_MS * 2
    due_ms = min(tx.now_ms + (_SOON_MS if is_near else _LATER_MS), clip.wait_until_ms)
    tx.update(clips, clip.id, parts=shown, waiting=waiting, due_ms=due_ms)


def _why_waiting(
    tx: Transaction, clip: ClipRow, parts: Sequence[Part], known_cards: Sequence[CardRow]
) -> r.Waiting:
    asked = {card.id: requests.pending_of(tx, card.id) for card in known_cards}
    own = {id_: [it for it in its if it.clip_id == clip.id] for id_, its in asked.items()}
    asked = own if any(own.values()) else asked  # or else it waits for what another asked for
    is_settled = all(part.is_settled for part in parts)
    if not is_settled and clip.to_ms > time_of_day_ms(tx.now_ms):
        return {"code": "future", "message": f"The span ends at {iso_time_of_day(clip.to_ms)}."}
    for card in [card for card in known_cards if asked[card.id]] or known_cards[:1]:
        if any(request.is_over_budget for request in asked[card.id]):
            used = f"{card.month_bytes:,} of its {card.budget_bytes or 0:,} bytes"
            message = f"The device has used {used} for this month, and this does not fit the rest."
            return {"code": "over_budget", "message": f"{message} It is sent when it fits."}
        if not cards.is_online(card, tx.now_ms):
            message = f"The device was last seen at {iso_time(card.seen_at_ms)}."
            return {"code": "device_offline", "message": f"{message} It delivers when it returns."}
        if card.state == "missing":
            return {"code": "card_missing", "message": "The device cannot read its card."}
    if is_settled:
        return {"code": "fetching", "message": "The device is asked for the footage."}
    message = "Footage of the span is still being recorded or sent, or may be."
    return {"code": "not_known_yet", "message": message}


def _why_empty(clip: ClipRow, parts: Sequence[Part]) -> r.Failure:
    period = shown_period((clip.from_ms, clip.to_ms))
    when = f"from {period['from']} to {period['to']}"
    reasons = sorted({gap.reason for part in parts for gap in part.gaps} - {"not_recorded"})
    if not reasons:
        return {"code": "no_footage", "message": f"Nothing was recorded {when}."}
    told = " or ".join(reason.replace("_", " ") for reason in reasons)
    return {"code": "footage_lost", "message": f"All the footage {when} was {told}."}
