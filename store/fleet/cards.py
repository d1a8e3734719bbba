"""What devices say is on their cards. A report carries only the changes since the one before."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from fragline.errors import Refusal
from fragline.spans import Span
from store.clock.times import time_of_day_ms
from store.database import Reader, Transaction, runs_on_loop
from store.database.schema import (
    CardRecordingRow,
    CardRow,
    card_recordings,
    cards,
    files,
    footage_requests,
    streams,
)
from store.files.dating import Unstored, borrow
from store.files.new_files import lock_stream
from store.files.wall_clock import WallClock
from store.ids import new_id
from store.states import FileState

LONGEST_RECORDING_MS = 86_400_000
MAX_RECORDINGS = 200_000
MAX_CARDS = 16  # of one device for one stream. A further one takes the place of the stalest.
ONLINE_MS = 130_000  # two heartbeats, with some slack
REMEMBERED_MS = 90 * 86_400_000  # a silent card, and what was overwritten

_MOST_CAMERAS = 32
_SAME_TRIP_MS = 2000
_ROW = card_recordings.c
_CARD = select(cards).filter_by(id=bindparam("id"))
_OF_STREAM = select(cards).filter_by(org_id=bindparam("org_id"), stream=bindparam("stream"))
_IS_ONE = (_ROW.card_id == bindparam("of_card")) & (_ROW.id == bindparam("of_id"))
_RECORDING = select(card_recordings).where(_IS_ONE)
_DELETE = card_recordings.delete().where(_IS_ONE)
_GONE_BEFORE = select(card_recordings).where(
    _ROW.card_id == bindparam("of_card"),
    _ROW.end_ms.between(bindparam("least_ms"), bindparam("most_ms")),
    _ROW.is_gone,
)
_HEARTBEAT = (
    cards.update()
    .where(cards.c.id == bindparam("of_card"), cards.c.listed_at_ms.is_not(None))
    .where(cards.c.state != "missing")
)


class CardName(NamedTuple):
    """A device's own name for a card means nothing to another device."""

    org_id: str
    device: str | None
    stream: str
    name: str

    @property
    def id(self) -> str:
        return hashlib.sha256(ascii(tuple(self)).encode()).hexdigest()[:32]


class Listed(NamedTuple):
    """A recording, as its device tells of it."""

    id: str
    path: str
    camera: str | None
    camera_count: int
    kind: str | None
    length_ms: int | None  # none while it is being written
    file_id: str | None
    clock: WallClock


class Report(NamedTuple):
    after: str | None  # the list that it changes, or none to begin one
    listing: str  # the list that results
    is_complete: bool  # or more changes follow at once
    changed: Sequence[Listed]
    removed: Sequence[str]
    health: Mapping[str, Any]  # the card's other columns


class OnCard(CardRecordingRow):
    file_status: FileState | None

    @property
    def cameras(self) -> list[str | None]:
        return cameras_of(self.camera, self.camera_count)

    @property
    def is_stored(self) -> bool:
        return self.file_status not in (None, "deleted")


def cameras_of(camera: str | None, count: int) -> list[str | None]:
    """Return the cameras of a recording, named as their files will be."""
    return [camera or "1", *map(str, range(2, count + 1))] if count > 1 else [camera]


def find_card(reader: Reader, card_id: str) -> CardRow | None:
    return reader.first(CardRow, _CARD, id=card_id)


def get_card(reader: Reader, card_id: str) -> CardRow:
    if (card := find_card(reader, card_id)) is None:
        raise Refusal("card_not_found")
    return card


def cards_of(reader: Reader, org_id: str, stream: str) -> list[CardRow]:
    """Return a stream's cards, the one that was seen last first."""
    found = reader.all(CardRow, _OF_STREAM, org_id=org_id, stream=stream)
    return sorted(found, key=lambda card: -card.seen_at_ms)


def is_online(card: CardRow, now_ms: int) -> bool:
    return now_ms - card.seen_at_ms < ONLINE_MS


def find_recording(reader: Reader, card_id: str, recording_id: str) -> CardRecordingRow | None:
    return reader.first(CardRecordingRow, _RECORDING, of_card=card_id, of_id=recording_id)


def recordings_within(reader: Reader, card: CardRow, span: Span) -> list[OnCard]:
    # A device's word for which file has a recording counts only for a file of its own stream.
    is_its_file = (files.c.id == _ROW.file_id) & (files.c.org_id + "" == card.org_id)
    query = select(card_recordings, files.c.status.label("file_status"))
    query = query.outerjoin(files, is_its_file & (files.c.stream + "" == card.stream))
    ends = _ROW.end_ms.between(span[0] + 1, span[1] + LONGEST_RECORDING_MS)
    return reader.all(OnCard, query.where(_ROW.card_id == card.id, ends, _ROW.start_ms < span[1]))


@runs_on_loop
def note_heartbeat(tx: Transaction, card_id: str) -> int:
    """Note that a device is there with no change to report, and return its requests' version."""
    version = get_card(tx, card_id).request_version
    if not tx.execute(_HEARTBEAT, of_card=card_id, seen_at_ms=tx.now_ms, listed_at_ms=tx.now_ms):
        tx.update(cards, card_id, seen_at_ms=tx.now_ms)
    return version


def take_report(tx: Transaction, name: CardName, report: Report) -> None:
    stream, card = lock_stream(tx, name.org_id, name.stream), find_card(tx, name.id)
    if report.after is not None and (
        card is None or card.listing not in (report.after, report.listing)
    ):
        raise Refusal("card_out_of_step")
    if card is None:
        card = _insert_card(tx, name, report)
        tx.update(streams, name.org_id, name.stream, reported_id=stream.reported_id or new_id())
    generation = card.generation + (report.after is None)
    for recording_id in report.removed:
        if row := find_recording(tx, card.id, recording_id):
            _remove(tx, row)
    _store(tx, card, generation, report.changed)
    was_begun_anew = card.listed_at_ms is None or generation > card.generation
    if report.is_complete and was_begun_anew and report.health["state"] != "missing":
        stale = select(card_recordings).filter_by(card_id=card.id, is_gone=False)
        stale = stale.where(_ROW.generation < generation).order_by(_ROW.start_ms)
        for row in tx.all(CardRecordingRow, stale):
            _remove(tx, row)
    cameras = [c for each in report.changed for c in cameras_of(each.camera, each.camera_count)]
    listed_at_ms = card.listed_at_ms if report.health["state"] == "missing" else tx.now_ms
    tx.update(
        cards,
        card.id,
        listing=report.listing,
        generation=generation,
        cameras=list(dict.fromkeys([*card.cameras, *cameras]))[-_MOST_CAMERAS:],
        seen_at_ms=tx.now_ms,
        listed_at_ms=listed_at_ms if report.is_complete else None,
        **report.health,
    )


def _insert_card(tx: Transaction, name: CardName, report: Report) -> CardRow:
    own = [each for each in cards_of(tx, name.org_id, name.stream) if each.device == name.device]
    for stale in own[MAX_CARDS - 1 :]:
        delete_card(tx, stale.id)
    owner = {"id": name.id, "org_id": name.org_id, "stream": name.stream, "device": name.device}
    fresh = {"generation": 0, "cameras": [], "seen_at_ms": tx.now_ms}
    tx.insert(cards, [{**owner, **fresh, **report.health}])
    return get_card(tx, name.id)


def delete_card(tx: Transaction, card_id: str) -> None:
    pending = footage_requests.update().filter_by(card_id=card_id, status="pending")
    tx.execute(pending.values(status="withdrawn"))
    tx.execute(card_recordings.delete().filter_by(card_id=card_id))
    tx.execute(cards.delete().filter_by(id=card_id))


def _store(tx: Transaction, card: CardRow, generation: int, changed: Sequence[Listed]) -> None:
    of_stream = select(files.c.id).filter_by(org_id=card.org_id, stream=card.stream)
    lenders = of_stream.where(files.c.shown_at_ms.is_not(None)).limit(1)
    may_borrow, rows = bool(changed) and tx.exists(lenders), {}
    for each in changed:
        (clock := WallClock.load(each.clock.columns(0)["clock"])).is_unsettled = True
        clock.settle()
        if not clock.anchors:  # nothing says when it was recorded
            continue
        own, own_start_ms = clock.columns(0), clock.recorded_ms(0)
        if may_borrow and clock.clues.camera_ms:
            borrow(tx, Unstored(card.org_id, card.stream, each.camera), clock)
            clock.settle()
        start_ms, length_ms = clock.recorded_ms(0), each.length_ms or LONGEST_RECORDING_MS
        told = (each.path, each.camera, each.camera_count, each.kind, each.length_ms is None, False)
        dated = (own["clock"], own["camera_ms"], own["has_local_time"], own_start_ms, start_ms)
        key = (card.id, each.id, generation)
        row: tuple[Any, ...] = (*key, *told, each.file_id, *dated, start_ms + length_ms)
        rows[each.id] = CardRecordingRow(*row)
    tx.execute_each(_DELETE, [{"of_card": card.id, "of_id": each} for each in rows])
    tx.insert(card_recordings, [*map(vars, rows.values())])
    # Counting takes as long as the card is full, so only a report that could be a flood pays.
    count = select(func.count()).where(_ROW.card_id == card.id)
    if len(rows) > _MOST_CAMERAS and tx.value(count) > MAX_RECORDINGS:
        raise Refusal("too_large", f"A card has at most {MAX_RECORDINGS} recordings.")


def _remove(tx: Transaction, row: CardRecordingRow) -> None:
    """Forget a recording that has left its card. Of one that is lost by that, its span is kept."""
    if row.is_gone:
        return
    if row.is_open or row.file_id:  # an open one is listed anew once it is closed
        tx.execute(_DELETE, of_card=row.card_id, of_id=row.id)
        return
    near = {"least_ms": row.start_ms - _SAME_TRIP_MS, "most_ms": row.start_ms + _SAME_TRIP_MS}
    for before in tx.all(CardRecordingRow, _GONE_BEFORE, of_card=row.card_id, **near):
        is_alike = (before.camera, before.camera_count) == (row.camera, row.camera_count)
        if is_alike and 0 < row.end_ms - before.start_ms <= LONGEST_RECORDING_MS:
            tx.update(
                card_recordings, row.card_id, before.id, end_ms=max(before.end_ms, row.end_ms)
            )
            tx.execute(_DELETE, of_card=row.card_id, of_id=row.id)
            return
    tx.update(card_recordings, row.card_id, row.id, is_gone=True)


def prune(tx: Transaction) -> bool:
    """Forget a card that has long been silent, and return whether there may be more."""
    silent = select(cards.c.id).where(cards.c.seen_at_ms < tx.now_ms - REMEMBERED_MS).limit(1)
    if card_id := tx.value(silent):
        delete_card(tx, card_id)
        return True
    old = _ROW.end_ms < time_of_day_ms(tx.now_ms) - REMEMBERED_MS
    tx.execute(
        card_recordings.delete().where(_ROW.card_id.in_(select(cards.c.id)), old, _ROW.is_gone)
    )
    return False
