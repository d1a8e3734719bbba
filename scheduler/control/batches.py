"""Lets a batch's runs start, oldest first, as there is room, and ends the batch after them."""

from sqlalchemy import ColumnElement, bindparam, exists, func, select

from scheduler.control.cancel import cancel_if_open
from store.database import Database, Reader, Transaction
from store.database.schema import batches, runs
from store.runs.batches import BATCHES_SIGNAL, get_batch, list_some, lock_batch, record_batch_event

# Few in a transaction, as live uploads wait for it.
_STARTED_AT_ONCE = 16
_CANCELLED_AT_ONCE = 8


def _is_open(batch_id: object) -> ColumnElement[bool]:
    return (runs.c.batch_id == batch_id) & runs.c.completed_at_ms.is_(None)


_IN_FLIGHT = (
    select(func.count()).where(_is_open(batches.c.id), ~runs.c.awaits_admission).scalar_subquery()
)
_DUE = select(batches.c.id).where(
    batches.c.completed_at_ms.is_(None),
    batches.c.cancel_requested_at_ms.is_not(None)
    | batches.c.listing.is_not(None)
    | ~exists().where(_is_open(batches.c.id))
    | (
        exists().where(_is_open(batches.c.id), runs.c.awaits_admission)
        & (batches.c.max_in_flight > _IN_FLIGHT)
    ),
)
_ROOM = select(batches.c.max_in_flight - _IN_FLIGHT).where(batches.c.id == bindparam("batch_id"))
_OPEN = (
    select(runs.c.id, runs.c.file_id)
    .where(_is_open(bindparam("batch_id")))
    .limit(bindparam("count"))
)
_OLDEST_HELD = _OPEN.where(runs.c.awaits_admission).order_by(runs.c.id)


async def advance_for_ever(database: Database) -> None:
    """Advance the batches that are due. A lost signal costs only a poll."""
    with database.signals.watch(BATCHES_SIGNAL) as watch:
        while True:
            due_ids = await database.read_inline(Reader.values, str, _DUE)
            for batch_id in due_ids:
                await database.write(advance_batch, batch_id)
            if not due_ids:
                await watch.wait()


def advance_batch(tx: Transaction, batch_id: str) -> bool:
    """Add, admit or cancel some of a batch's runs, and return whether it is still open."""
    batch = lock_batch(tx, batch_id)
    if batch.completed_at_ms is not None:
        return False
    if batch.listing:
        list_some(tx, batch)
    if batch.cancel_requested_at_ms is not None:
        started_first = _OPEN.order_by(runs.c.awaits_admission)
        for run_id in tx.values(str, started_first, batch_id=batch_id, count=_CANCELLED_AT_ONCE):
            cancel_if_open(tx, run_id)
    else:
        room = max(0, min(tx.value(_ROOM, batch_id=batch_id), _STARTED_AT_ONCE))
        for run_id, file_id in tx.all(tuple[str, str], _OLDEST_HELD, batch_id=batch_id, count=room):
            tx.update(runs, run_id, awaits_admission=False)
            tx.emit("runs", file_id, org_id=batch.org_id, run_id=run_id, reason="admitted")
    if batch.listing or tx.exists(_OPEN, batch_id=batch_id, count=1):
        return True
    tx.update(batches, batch_id, completed_at_ms=tx.now_ms)
    record_batch_event(tx, batch.org_id, batch_id, "completed")
    return False


def request_cancel(tx: Transaction, org_id: str, batch_id: str) -> None:
    """Stop a batch from starting more runs. `advance_batch` then cancels them."""
    get_batch(tx, org_id, batch_id)
    batch = lock_batch(tx, batch_id)
    if batch.completed_at_ms is None and batch.cancel_requested_at_ms is None:
        tx.update(batches, batch_id, cancel_requested_at_ms=tx.now_ms, listing=None)


def cancel_some(tx: Transaction, batch_id: str) -> bool:
    """Cancel some of a batch's runs, and return whether more are to be cancelled."""
    is_cancelled = lock_batch(tx, batch_id).cancel_requested_at_ms is not None
    return is_cancelled and advance_batch(tx, batch_id)
