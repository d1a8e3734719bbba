"""When each stream was last heard from, and what its devices say of themselves."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, func, or_, select

from fragline import resources as r
from fragline.cards.zones import zone_of
from fragline.errors import Refusal
from store.clock.times import iso_time, time_of_day_ms
from store.database import Database, Reader, Transaction
from store.database.schema import CardRow, FileRow, StreamRow, cards, files, streams
from store.files.model import load_file
from store.files.new_files import lock_stream
from store.fleet.cards import cards_of, is_online
from store.paging import PageRequest, RowPage, read_page
from store.runs.model import open_run_ids
from store.webhooks.model import Notice, notify

_LONGEST_PAUSE_S = 60
_IN_USE_MS = 86_400_000  # a card that fell silent this long before another is no longer in use
_OF_CARDS = (
    select(func.max(cards.c.seen_at_ms))
    .where(cards.c.org_id == streams.c.org_id, cards.c.stream == streams.c.name)
    .scalar_subquery()
)
# By a live push, its newest file and its devices. The latest of these is when it was last seen.
_SIGNS_MS = [
    func.coalesce(each, 0)
    for each in (streams.c.seen_at_ms, files.c.created_at_ms, files.c.advanced_at_ms, _OF_CARDS)
]
_LISTED_ID = func.coalesce(streams.c.last_file_id, streams.c.reported_id).label("listed_id")
_LISTED = (
    select(streams, _LISTED_ID, *(each.label(f"sign_{n}") for n, each in enumerate(_SIGNS_MS)))
    .outerjoin(files, files.c.id == streams.c.last_file_id)
    .where(_LISTED_ID.is_not(None))
)


class ListedStream(StreamRow):
    listed_id: str
    sign_0: int
    sign_1: int
    sign_2: int
    sign_3: int

    @property
    def last_seen_ms(self) -> int:
        return max(self.sign_0, self.sign_1, self.sign_2, self.sign_3)


class Health(NamedTuple):
    stream: ListedStream
    last_file: FileRow | None  # which is deleted only if all its files are
    run_id: str | None
    cards: list[CardRow]  # that are in use


def is_silent_since(cutoff_ms: int) -> ColumnElement[bool]:
    return and_(*(each <= cutoff_ms for each in _SIGNS_MS))


def page_of_streams(
    reader: Reader, org_id: str, page: PageRequest, silent_since_ms: int | None
) -> tuple[list[Health], RowPage[ListedStream]]:
    query = _LISTED.where(streams.c.org_id == org_id)
    query = query if silent_since_ms is None else query.where(is_silent_since(silent_since_ms))
    found = read_page(reader, ListedStream, query, _LISTED_ID, page)
    return [_health_of(reader, row) for row in found.rows], found


def get_stream(reader: Reader, org_id: str, name: str) -> Health:
    query = _LISTED.where(streams.c.org_id == org_id, streams.c.name == name)
    if (row := reader.first(ListedStream, query)) is None:
        raise Refusal("stream_not_found")
    return _health_of(reader, row)


def _health_of(reader: Reader, stream: ListedStream) -> Health:
    file = load_file(reader, stream.last_file_id) if stream.last_file_id else None
    if file and file.status == "deleted":
        kept = select(files).filter_by(org_id=file.org_id, stream=file.stream, clip_id=None)
        kept = kept.where(files.c.status != "deleted").order_by(files.c.id.desc())
        file = reader.first(FileRow, kept.limit(1)) or file
    run_ids = open_run_ids(reader, file.id) if file else []
    known = cards_of(reader, stream.org_id, stream.name)
    in_use = [each for each in known if known[0].seen_at_ms - each.seen_at_ms < _IN_USE_MS]
    return Health(stream, file, max(run_ids, default=None), in_use)


def month_bytes_of(card: CardRow, now_ms: int) -> int:
    """Return what it has used of this month. A count of an earlier month is not carried over."""
    today = datetime.fromtimestamp(time_of_day_ms(now_ms) / 1000, zone_of(card.timezone))
    return card.month_bytes if card.month >= f"{today:%Y-%m}" else 0


def shown_card(in_use: Sequence[CardRow], now_ms: int) -> r.Card | None:
    """Return the card that most needs attention, or else the one that was seen last."""
    card = min(in_use, key=lambda each: each.state != "missing", default=None)
    if card is None:
        return None
    return {
        "state": card.state,
        "online": is_online(card, now_ms),
        "cameras": card.cameras,
        "recording_count": card.recording_count,
        "unsent_bytes": card.unsent_bytes,
        "free_bytes": card.free_bytes,
        "total_bytes": card.total_bytes,
        "send": card.send,
        "budget_bytes": card.budget_bytes,
        "timezone": card.timezone,
    }


def silent_count(reader: Reader, cutoff_ms: int) -> int:
    silent = _LISTED.where(is_silent_since(cutoff_ms)).subquery()
    return int(reader.value(select(func.count()).select_from(silent)))


async def tell_of_silence_for_ever(database: Database, silent_after_ms: int) -> None:
    while True:
        await tell_of_silence(database, silent_after_ms)
        await asyncio.sleep(min(_LONGEST_PAUSE_S, silent_after_ms / 4000))


async def tell_of_silence(database: Database, silent_after_ms: int) -> None:
    """Send `stream.silent` once for each stream that has fallen silent since it was last seen."""
    was_heard = or_(*(each > streams.c.silence_told_ms for each in _SIGNS_MS))
    untold = _LISTED.where(is_silent_since(database.clock() - silent_after_ms), was_heard)
    for stream in await database.read(Reader.all, ListedStream, untold):
        await database.write(_tell, stream)


def _tell(tx: Transaction, stream: ListedStream) -> None:
    if lock_stream(tx, stream.org_id, stream.name).silence_told_ms < stream.last_seen_ms:
        tx.update(streams, stream.org_id, stream.name, silence_told_ms=stream.last_seen_ms)
        data = {"at": iso_time(tx.now_ms), "stream": stream.name}
        data["last_seen_at"] = iso_time(stream.last_seen_ms)
        notify(tx, stream.org_id, [Notice("stream.silent", None, lambda: data)])
