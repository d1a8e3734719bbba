"""Consumers that handle an event in the very commit that emits it.

With one writer, a consumer in the same process need not wait for the event's row. A fragment, its
windows and their tasks then share a sync, and the window reaches its endpoint 11% sooner. What a
consumer leaves undone gets the row after all, so this is only ever a short cut.
"""

import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress
from typing import TypeVar

from store.database.base import Event, InlineConsumer, Transaction
from store.database.sqlite.errors import is_of_storage

T = TypeVar("T")

_UPSTREAM_FIRST = ("windower", "scheduler")


def in_savepoint(
    driver: sqlite3.Connection, function: Callable[[Transaction], T], tx: Transaction
) -> T:
    driver.execute("SAVEPOINT write")
    try:
        result = function(tx)
    except Exception as error:
        if not is_of_storage(error):  # which may have undone the whole group
            driver.execute("ROLLBACK TO write")
            driver.execute("RELEASE write")
        raise
    driver.execute("RELEASE write")
    return result


def run_inline_consumers(
    driver: sqlite3.Connection,
    begin: Callable[[], Transaction],
    inline_consumers: Mapping[str, InlineConsumer],
    done: Iterable[Transaction],
) -> list[Transaction]:
    """Call before the commit of those that are done. Returns the transactions that this adds."""
    unread = {place: event for tx in done for place, event in tx.unread.items()}
    added = []
    while unread:
        # Each file is handled once by a consumer, after those that may give it more events.
        consumer = min({consumer for consumer, _ in unread}, key=_UPSTREAM_FIRST.index)
        its_own = [unread.pop(place) for place in list(unread) if place[0] == consumer]
        added.append(tx := _handle(driver, begin, inline_consumers.get(consumer), its_own))
        unread |= tx.unread
    return added


def _handle(
    driver: sqlite3.Connection,
    begin: Callable[[], Transaction],
    consume: InlineConsumer | None,
    unread: Sequence[Event],
) -> Transaction:
    tx, left, file_ids = begin(), unread, [event.file_id for event in unread]
    try:
        if consume:
            have_more = in_savepoint(driver, lambda tx: consume(tx, file_ids), tx)
            left = list(compress(unread, have_more))
    except Exception as error:
        if is_of_storage(error):
            raise
        tx = begin()  # the consumer will meet the same fault, and knows what to do about it
    tx.publish(left)
    return tx
