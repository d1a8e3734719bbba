"""Which functions the workers have for python steps. Each has a queue of its own."""

from collections.abc import Collection

from sqlalchemy import bindparam, select

from store.database import Reader, Transaction
from store.database.schema import functions

OFFERED_FOR_MS = 30_000

_OFFERED = select(functions.c.name).where(functions.c.offered_until_ms > bindparam("now_ms"))


def queue_of(function: str) -> str:
    return f"python:{function}"


def offer(tx: Transaction, names: Collection[str]) -> None:
    until = {"offered_until_ms": tx.now_ms + OFFERED_FOR_MS}
    tx.insert_missing(functions, [{"name": name, **until} for name in sorted(names)])
    tx.update_each(functions, (((name,), until) for name in sorted(names)))


def offered(reader: Reader, now_ms: int) -> list[str]:
    return sorted(reader.values(str, _OFFERED, now_ms=now_ms))


def unknown_text(step_key: str, function: str, known: Collection[str]) -> str:
    others = f" There are: {', '.join(sorted(known)[:20])}." if known else ""
    return f"steps.{step_key}.with.function: No worker offers {function!r}.{others}"
