"""What a key may do, by its scope. No I/O."""

from typing import get_args

from fragline.resources import Permission
from store.clock.times import time_of_day_ms
from store.database.schema import KeyRow

_ALL = frozenset[Permission](get_args(Permission))
_OF_COPIES = frozenset[Permission](("watch", "get_files", "list_files", "get_manifests"))
_BY_SCOPE: dict[str, frozenset[Permission]] = {
    "full": _ALL,
    "read": _OF_COPIES | {"search", "list_reviews"},
    "review": frozenset(("review", "list_reviews", "watch", "get_files")),
    "audit": frozenset(("audit", "get_files", "list_files", "list_shares", "get_manifests")),
    "ingest": frozenset(),  # a route says for itself whether it is open to devices
}


def permissions_of(key: KeyRow) -> frozenset[Permission]:
    if key.is_redacted_only:
        return _OF_COPIES
    # Keys, webhooks, endpoints, pipelines and batches each reach across all streams.
    return _BY_SCOPE[key.scope] - {"manage"} if key.stream_globs else _BY_SCOPE[key.scope]


def has_expired(key: KeyRow, now_ms: int) -> bool:
    return key.expires_at_ms is not None and time_of_day_ms(now_ms) >= key.expires_at_ms


def within_life(key: KeyRow, now_ms: int, lifetime_ms: int) -> int:
    """Return how long a session, a token or a link of this key can last."""
    if key.expires_at_ms is None:
        return lifetime_ms
    return min(lifetime_ms, key.expires_at_ms - time_of_day_ms(now_ms))


def described(key: KeyRow) -> str:
    limit = "for redacted copies only" if key.is_redacted_only else "for some streams"
    is_limited = key.is_redacted_only or (key.stream_globs and key.scope == "full")
    return f"A key of the scope {key.scope!r}" + f" that is {limit}" * bool(is_limited)
