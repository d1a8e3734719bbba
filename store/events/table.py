"""The event log as rows in the database: one for each consumer, deleted when handled."""

from collections.abc import Awaitable, Callable, Sequence

from sqlalchemy import bindparam, func, select

from store.database import Database, Reader, Transaction, runs_on_loop
from store.database.schema import EventRow, events
from store.events.base import CONSUMERS, TOPICS, EventHandler, EventLog
from store.loops import run_all

ROUTES = {
    topic: [consumer for consumer, topics in CONSUMERS.items() if topic in topics]
    for topic in TOPICS
}
OUTBOX = "kafka"  # the one reader when Kafka holds the log
OUTBOX_ROUTES = {topic: [OUTBOX] for topic in TOPICS}

BATCH_SIZE = 500
_WAITING = (
    select(events)
    .where(events.c.reader == bindparam("reader"))
    .order_by(events.c.id)
    .limit(BATCH_SIZE)
)
_DELETE = events.delete().where(events.c.id.in_(bindparam("ids", expanding=True)))


class TableEventLog(EventLog):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def open(self) -> None:
        """The database is all that it needs."""

    async def close(self) -> None:
        """It holds nothing of its own."""

    async def check(self) -> None:
        """Events flow whenever the database answers."""

    async def lag(self) -> dict[str, int]:
        return {}

    async def relay(self) -> None:
        # They are read where they are written.
        await self._database.write(drop_events_for, [OUTBOX])

    async def consume(self, consumer: str, handle: EventHandler) -> None:
        async def take(rows: Sequence[EventRow]) -> None:
            await run_all(map(handle, dict.fromkeys(row.file_id for row in rows)))

        await drain(self._database, consumer, take)


async def drain(
    database: Database, reader: str, take: Callable[[Sequence[EventRow]], Awaitable[None]]
) -> None:
    """Hand a reader's rows over in order for ever, and delete each batch once it is taken."""
    with database.signals.watch(f"events:{reader}") as watch:
        while True:
            if rows := await database.read_inline(
                lambda view: view.all(EventRow, _WAITING, reader=reader)
            ):
                await take(rows)
                await database.write(_delete_events, [row.id for row in rows])
            if len(rows) < BATCH_SIZE:
                await watch.wait()


def unread_rows(reader: Reader) -> dict[str, int]:
    """Count unread events by who is to read them: a consumer, or the relay to Kafka."""
    counts = reader.all(
        tuple[str, int], select(events.c.reader, func.count()).group_by(events.c.reader)
    )
    found = {"relay" if name == OUTBOX else name: count for name, count in counts}
    return dict.fromkeys([*CONSUMERS, "relay"], 0) | found


@runs_on_loop
def _delete_events(tx: Transaction, ids: list[int]) -> None:
    # By id, never "up to": on PostgreSQL a lower id can commit after a higher one.
    tx.execute(_DELETE, ids=ids)


def drop_events_for(tx: Transaction, readers: list[str]) -> None:
    """Drop what the other back end left when Kafka was turned on or off. Reconciling covers it."""
    tx.execute(events.delete().where(events.c.reader.in_(readers)))
