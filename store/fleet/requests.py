"""What is asked of a card, and its device's answers. Changes need the stream's lock."""

from pathlib import PurePosixPath
from typing import Literal

from sqlalchemy import bindparam, select

from fragline import resources as r
from fragline.errors import Refusal
from fragline.spans import Span, overlap
from store.database import Reader, Transaction
from store.database.schema import (
    CardRow,
    FileRow,
    RequestRow,
    RequestStatus,
    cards,
    footage_requests,
)
from store.files import byte_streams
from store.files.model import fail_file, load_file, lock_file, recording_ids, wake_clips
from store.files.new_files import NewFile, OnCard, insert_file, lock_stream
from store.files.quotas import Limits
from store.files.wall_clock import WallClock
from store.fleet.cards import find_recording, get_card
from store.ids import new_id

REQUESTS_SIGNAL = "requests"
LONGEST_GOP_MS = 60_000  # by which an excerpt may reach past what was asked for

Answer = Literal["overwritten", "unreadable", "over_budget"]

_SLACK_MS = 2000  # for sound that is longer than its picture
_RECENT_MS = 60_000
_PENDING = (
    select(footage_requests)
    .filter_by(card_id=bindparam("card_id"), status="pending")
    .order_by(footage_requests.c.id)
)
_CHANGED = select(cards.c.id, cards.c.request_version).where(
    cards.c.requested_at_ms > bindparam("since_ms")
)


def pending_of(reader: Reader, card_id: str) -> list[RequestRow]:
    return reader.all(RequestRow, _PENDING, card_id=card_id)


def asked_of(reader: Reader, card_id: str) -> r.FootageRequests:
    """Return what a device is to send, oldest request first."""
    version = get_card(reader, card_id).request_version  # read first, so it is never too new
    requests: list[r.FootageRequest] = [
        {
            "id": it.id,
            "recording_id": it.recording_id,
            "start_ms": it.start_ms,
            "end_ms": it.end_ms,
            "received_bytes": load_file(reader, it.file_id).received_bytes if it.file_id else 0,
        }
        for it in pending_of(reader, card_id)
    ]
    return {"version": version, "requests": requests}


def recent_versions(reader: Reader, now_ms: int) -> dict[str, int]:
    """Return the versions of the cards whose requests have changed of late."""
    return dict(reader.all(tuple[str, int], _CHANGED, since_ms=now_ms - _RECENT_MS))


def ask(tx: Transaction, clip_id: str, card_id: str, recording_id: str, span: Span) -> None:
    row = RequestRow(new_id(), clip_id, card_id, recording_id, *span, "pending", False, None)
    tx.insert(footage_requests, [vars(row)])
    _tell_device(tx, card_id)


def close(tx: Transaction, request: RequestRow, status: RequestStatus) -> None:
    """End a request. What has arrived of its excerpt is kept."""
    tx.update(footage_requests, request.id, status=status)
    _tell_device(tx, request.card_id)
    _end_excerpt(tx, request)


def _end_excerpt(tx: Transaction, request: RequestRow) -> None:
    if request.file_id and byte_streams.is_open(file := lock_file(tx, request.file_id)):
        message = "It was no longer asked for, so it was sealed at what had arrived."
        byte_streams.end_upload(tx, file, ("upload_abandoned", message, 1))


def _tell_device(tx: Transaction, card_id: str) -> None:
    changes = {"request_version": cards.c.request_version + 1, "requested_at_ms": tx.now_ms}
    tx.execute(cards.update().filter_by(id=card_id).values(changes))
    tx.wakes.add(REQUESTS_SIGNAL)


def _lock_pending(tx: Transaction, card: CardRow, request_id: str) -> RequestRow:
    lock_stream(tx, card.org_id, card.stream)
    request = tx.first(
        RequestRow, select(footage_requests).filter_by(id=request_id, card_id=card.id)
    )
    if request is None:
        raise Refusal("request_not_found")
    if request.status != "pending":
        raise Refusal("request_closed")
    return request


def decline(tx: Transaction, card_id: str, request_id: str, answer: Answer) -> None:
    """Take a device's word for why it does not send. Past its budget, it will later."""
    request = _lock_pending(tx, card := get_card(tx, card_id), request_id)
    if answer == "over_budget":
        tx.update(footage_requests, request.id, is_over_budget=True)
    else:
        close(tx, request, answer)
    wake_clips(tx, card.org_id, card.stream)


def begin_excerpt(
    tx: Transaction,
    card_id: str,
    request_id: str,
    span: Span,
    suffix: str,
    uploader: str,
    limits: Limits,
) -> tuple[FileRow, bool]:
    """Return the file for that span of the recording, and whether it is new.

    Its time comes from what was reported of the recording, and not from this request.
    """
    request = _lock_pending(tx, card := get_card(tx, card_id), request_id)
    asked = (request.start_ms, request.end_ms)
    is_near = asked[0] - span[0] <= LONGEST_GOP_MS >= span[1] - asked[1]
    if not (is_near and overlap(asked, span)):
        message = (
            f"The request is for {asked[0]}-{asked[1]} ms, with the groups of pictures around."
        )
        raise Refusal("invalid_request", message)
    if request.file_id:
        earlier = load_file(tx, request.file_id)
        if WallClock.load(earlier.clock).clues.excerpt_ms == list(span):
            return earlier, False
        _end_excerpt(tx, request)
    if (recording := find_recording(tx, card.id, request.recording_id)) is None:
        raise Refusal("request_closed")
    clock = WallClock.load(recording.clock)
    clock.clues.excerpt_ms = list(span)
    name = f"{PurePosixPath(recording.path).stem[:200]}-from-{span[0] // 1000}s.{suffix}"
    new = NewFile(name, card.stream, card.labels or None, device=card.device, uploader=uploader)
    seen = OnCard(recording.path, recording.camera, recording.kind)
    new = new._replace(limits=limits, on_card=seen)
    file = insert_file(tx, card.org_id, new_id(), new, clock, request_id=request.id)
    tx.update(footage_requests, request.id, file_id=file.id, is_over_budget=False)
    wake_clips(tx, card.org_id, card.stream)
    return file, True


def settle(tx: Transaction, request: RequestRow) -> None:
    """Close a pending request whose excerpt has been judged."""
    if request.file_id is None:
        return
    first = load_file(tx, request.file_id)
    cameras = [load_file(tx, each) for each in recording_ids(first)]
    if any(each.status in ("receiving", "processing") for each in cameras):
        return
    start_ms, end_ms = WallClock.load(first.clock).clues.excerpt_ms or (0, 0)
    too_long = [f for f in cameras if (f.duration_ms or 0) > end_ms - start_ms + _SLACK_MS]
    for each in too_long:
        fail_file(tx, each.id, "excerpt_mismatch", "It is longer than the span that was asked for.")
    if any(each["code"] == "upload_abandoned" for each in first.warnings):
        close(tx, request, "withdrawn")  # so the rest is asked for anew
    else:
        close(
            tx, request, "delivered" if first.status == "ready" and not too_long else "unreadable"
        )
