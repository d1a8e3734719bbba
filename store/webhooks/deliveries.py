"""A worker's side of a webhook's deliveries. Each is leased, and fenced by its attempt."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from store.database import Reader, Transaction
from store.database.schema import DeliveryRow, deliveries, webhooks

DAY_MS = 86_400_000
RETRIED_FOR_MS = DAY_MS
LOGGED_FOR_MS = 7 * DAY_MS
LONGEST_DELAY_MS = 3_600_000
_PRUNED_AT_ONCE = 1000

_IS_PENDING = deliveries.c.due_ms.is_not(None)
_FIRST_DUE_MS = select(func.min(deliveries.c.due_ms)).where(
    deliveries.c.webhook_id == webhooks.c.id, _IS_PENDING
)


class DueDelivery(DeliveryRow):
    url: str
    sealed: str


_NEXT_DUE = select(webhooks.c.id, _FIRST_DUE_MS.scalar_subquery())
_DUE = (
    select(deliveries, webhooks.c.url, webhooks.c.sealed)
    .join(webhooks, webhooks.c.id == deliveries.c.webhook_id)
    .where(deliveries.c.webhook_id == bindparam("webhook_id"), _IS_PENDING)
    .where(deliveries.c.due_ms <= bindparam("now_ms"))
    .order_by(deliveries.c.due_ms, deliveries.c.id)
    .limit(bindparam("count"))
    .with_for_update(of=deliveries, skip_locked=True)
)
_UPDATE_HELD = deliveries.update().where(
    deliveries.c.id == bindparam("of_id"),
    deliveries.c.leased_attempt == bindparam("in_attempt"),
    _IS_PENDING,
)


class DeliveryOutcome(NamedTuple):
    response_status: int | None
    error: str | None
    retry_after_ms: int = 0


def next_due_ms(reader: Reader) -> dict[str, int]:
    """Return when each webhook that has something to send is next due."""
    return {
        webhook_id: due_ms
        for webhook_id, due_ms in reader.all(tuple[str, int | None], _NEXT_DUE)
        if due_ms is not None
    }


def claim(tx: Transaction, rooms: Mapping[str, int], lease_ms: int) -> list[DueDelivery]:
    """Lease due deliveries, and return their rows as they were before this attempt."""
    claimed = [
        row
        for webhook_id, room in rooms.items()
        for row in tx.all(DueDelivery, _DUE, webhook_id=webhook_id, now_ms=tx.now_ms, count=room)
    ]
    for row in claimed:
        leased = {"attempted_at_ms": tx.now_ms, "due_ms": tx.now_ms + lease_ms}
        tx.update(
            deliveries, row.id, attempt=row.attempt + 1, leased_attempt=row.attempt + 1, **leased
        )
    return claimed


def put_off(tx: Transaction, held: Sequence[DueDelivery], for_ms: int) -> None:
    """Renew the leases of deliveries, or with no time at all, hand them back."""
    for row in held:
        tx.execute(
            _UPDATE_HELD, of_id=row.id, in_attempt=row.attempt + 1, due_ms=tx.now_ms + for_ms
        )


def finish(tx: Transaction, row: DueDelivery, outcome: DeliveryOutcome, delay_ms: int) -> None:
    columns: dict[str, object] = {
        "response_status": outcome.response_status,
        "error": outcome.error,
        "leased_attempt": None,  # so that a renewal on its way cannot shorten the pause
    }
    last_try_ms = row.created_at_ms + RETRIED_FOR_MS
    if outcome.error and tx.now_ms < last_try_ms:
        pause_ms = min(max(delay_ms, outcome.retry_after_ms), LONGEST_DELAY_MS)
        columns["due_ms"] = min(tx.now_ms + pause_ms, last_try_ms)
    else:
        columns |= {
            "status": "failed" if outcome.error else "delivered",
            "due_ms": None,
            "body": None,
        }
    tx.execute(_UPDATE_HELD, of_id=row.id, in_attempt=row.attempt + 1, **columns)


def prune(tx: Transaction) -> bool:
    """Delete some old deliveries, and return whether there may be more. Unsent ones stay."""
    is_over = ~_IS_PENDING | deliveries.c.webhook_id.not_in(select(webhooks.c.id))
    old = select(deliveries.c.id).where(
        deliveries.c.created_at_ms < tx.now_ms - LOGGED_FOR_MS, is_over
    )
    removed = tx.execute(deliveries.delete().where(deliveries.c.id.in_(old.limit(_PRUNED_AT_ONCE))))
    return removed == _PRUNED_AT_ONCE
