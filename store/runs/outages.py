"""An endpoint's outage: its work waits, and one request at a time finds out whether it is over."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, select

from fragline.backoff import backoff
from store.clock.times import iso_time
from store.database import Transaction, present
from store.database.schema import EndpointRow, endpoints

LONGEST_OUTAGE_MS = 86_400_000
FIRST_PROBE_MS = 1000
LONGEST_PROBE_GAP_MS = 60_000

_FORGOTTEN_AFTER_MS = 3_600_000  # with no work to probe with, nobody knows that it went on
_ENDPOINT = select(endpoints).where(endpoints.c.id == bindparam("endpoint_id"))
_LOCKED = _ENDPOINT.with_for_update(key_share=True)


def probe_delay_ms(probe_count: int) -> int:
    """Return the pause after that many probes were refused."""
    return round(backoff(FIRST_PROBE_MS, LONGEST_PROBE_GAP_MS, probe_count + 1))


def refusal_delay_ms(refused_for_ms: int) -> int:
    """Return how long a refused task stands aside, so that it alone cannot keep an outage going."""
    return min(max(refused_for_ms, FIRST_PROBE_MS) // 2, LONGEST_PROBE_GAP_MS)


def is_waited_out(endpoint: EndpointRow, now_ms: int) -> bool:
    """Return whether it is in an outage that has not yet lasted too long to wait for."""
    return (
        endpoint.outage is not None
        and now_ms - present(endpoint.outage_since_ms) < LONGEST_OUTAGE_MS
    )


def find_outage(tx: Transaction, endpoint_id: str) -> EndpointRow | None:
    """Return the endpoint if its work is waiting."""
    (endpoint,) = tx.all_once(EndpointRow, _ENDPOINT, endpoint_id=endpoint_id)
    return endpoint if is_waited_out(endpoint, tx.now_ms) else None


def note_refusal(
    tx: Transaction, asked: EndpointRow, error: Mapping[str, str], retry_after_ms: int
) -> int:
    """Begin or extend an outage, and return when it began. `asked` is the row at the request."""
    endpoint = tx.one(EndpointRow, _LOCKED, endpoint_id=asked.id)
    is_new = (
        endpoint.outage is None or tx.now_ms - present(endpoint.probe_at_ms) > _FORGOTTEN_AFTER_MS
    )
    since_ms: int = tx.now_ms if is_new else present(endpoint.outage_since_ms)
    # Requests that were in flight as it began are not probes.
    probe_count = 0 if is_new else endpoint.probe_count + (asked.outage is not None)
    probe_at_ms = tx.now_ms + max(probe_delay_ms(probe_count), retry_after_ms)
    tx.update(
        endpoints,
        endpoint.id,
        outage={**error, "since": iso_time(since_ms)},
        outage_since_ms=since_ms,
        probe_count=probe_count,
        probe_at_ms=max(probe_at_ms, endpoint.probe_at_ms or 0),
        is_catching_up=True,
    )
    return since_ms


def end_outage(tx: Transaction, endpoint_id: str) -> None:
    over: dict[str, Any] = dict.fromkeys(("outage", "outage_since_ms", "probe_at_ms"))
    tx.update(endpoints, endpoint_id, probe_count=0, **over)
