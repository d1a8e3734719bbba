"""Removes old rows that no deletion reaches, so that the database stops growing."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import bindparam, exists, select

from store.custody.sweep import DAY_MS, HOUR_MS
from store.database import Database, Reader, Transaction, present
from store.database.schema import (
    IdempotencyKeyRow,
    batches,
    files,
    idempotency_keys,
    runs,
    set_aside_events,
)
from store.findings import alerts
from store.fleet import cards
from store.webhooks import deliveries

KEPT_MS = 30 * DAY_MS

_AT_ONCE = 1000
_RESOURCE_ID = idempotency_keys.c.resource_id
_IS_KEPT = files.c.status != "deleted"
# However late a request is repeated, it must not make a second of something that is still there.
_SPENT_KEYS = (
    select(idempotency_keys)
    .where(idempotency_keys.c.created_at_ms.between(bindparam("from_ms"), bindparam("until_ms")))
    .where(~exists().where(files.c.id == _RESOURCE_ID, _IS_KEPT))
    .where(~exists().where(runs.c.id == _RESOURCE_ID, files.c.id == runs.c.file_id, _IS_KEPT))
    .where(~exists().where(batches.c.id == _RESOURCE_ID, batches.c.completed_at_ms.is_(None)))
    .order_by(idempotency_keys.c.created_at_ms)
    .limit(_AT_ONCE)
)
_DELETE_KEY = idempotency_keys.delete().where(
    *(column == bindparam(f"of_{column.name}") for column in idempotency_keys.primary_key)
)


async def prune_for_ever(database: Database) -> None:
    while True:
        await prune(database)
        await asyncio.sleep(HOUR_MS / 1000)


async def prune(database: Database) -> None:
    """Remove old idempotency keys, set-aside events, deliveries, alerts and cards."""
    ages = {"from_ms": 0, "until_ms": database.clock() - KEPT_MS}
    while spent := await database.read(Reader.all, IdempotencyKeyRow, _SPENT_KEYS, **ages):
        await database.write(_delete_keys, spent)
        ages["from_ms"] = present(spent[-1].created_at_ms)
    for prune_some in (_prune_set_aside, deliveries.prune, alerts.prune, cards.prune):
        while await database.write(prune_some):
            pass


def _delete_keys(tx: Transaction, keys: Sequence[IdempotencyKeyRow]) -> None:
    names = idempotency_keys.primary_key.columns.keys()
    rows = [{f"of_{name}": getattr(key, name) for name in names} for key in keys]
    tx.execute_each(_DELETE_KEY, rows)


def _prune_set_aside(tx: Transaction) -> bool:
    """Return whether there may be more."""
    old = select(set_aside_events.c.id).where(set_aside_events.c.at_ms < tx.now_ms - KEPT_MS)
    is_old = set_aside_events.c.id.in_(old.limit(_AT_ONCE))
    return tx.execute(set_aside_events.delete().where(is_old)) == _AT_ONCE
