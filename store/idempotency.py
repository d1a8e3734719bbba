"""`Idempotency-Key`: a repeated request gets the resource that the first one made."""

import hashlib
from collections.abc import Mapping

import orjson
from sqlalchemy import select

from fragline.errors import Refusal
from store.database import Transaction
from store.database.schema import IdempotencyKeyRow, idempotency_keys


def earlier_resource(
    tx: Transaction,
    org_id: str,
    scope: str,
    key: str | None,
    request: Mapping[str, object],
    resource_id: str,
    device: str | None = None,
) -> str | None:
    """Return the id made under this key before, or None, which reserves it for this id."""
    if key is None:
        return None
    key_sha256 = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()
    scope = scope if device is None else f"{scope} of {device}"  # devices do not know each other's
    identity = {"org_id": org_id, "scope": scope, "key_sha256": key_sha256}
    # Absent fields are left out, so that a field added later does not change an old request.
    given = {name: value for name, value in request.items() if value is not None}
    request_sha256 = hashlib.sha256(orjson.dumps(given, option=orjson.OPT_SORT_KEYS)).hexdigest()
    row = identity | {"request_sha256": request_sha256, "resource_id": resource_id}
    if tx.insert_missing(idempotency_keys, [row | {"created_at_ms": tx.now_ms}]):
        return None
    earlier = tx.one(IdempotencyKeyRow, select(idempotency_keys).filter_by(**identity))
    if earlier.request_sha256 != request_sha256:
        raise Refusal("idempotency_conflict")
    return str(earlier.resource_id)
