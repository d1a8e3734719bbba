"""Events that cannot be read are kept for the operator, so that those behind them can go on."""

import hashlib
import logging
import re

import orjson
from sqlalchemy import func, select

from fragline.validation import UUID_PATTERN
from store.database import Reader, Transaction
from store.database.base import EVENT_VERSION
from store.database.schema import set_aside_events

log = logging.getLogger(__name__)

KEPT_BYTES = 16 << 10


class UnreadableEventError(ValueError):
    pass


def file_id_of(payload: bytes) -> str:
    try:
        event = orjson.loads(payload)
    except orjson.JSONDecodeError:
        raise UnreadableEventError("It is not JSON.") from None
    if not isinstance(event, dict) or event.get("version") != EVENT_VERSION:
        raise UnreadableEventError(f"It is not an event of version {EVENT_VERSION}.")
    file_id = event.get("file_id")
    if not isinstance(file_id, str) or not re.fullmatch(UUID_PATTERN, file_id):
        raise UnreadableEventError("It has no file_id.")
    return file_id


def set_aside(tx: Transaction, topic: str, place: str, reason: str, payload: bytes) -> None:
    """Keep an unreadable event once, however many consumers meet it and however often."""
    identity = hashlib.sha256(f"{topic} {place} ".encode() + payload).hexdigest()
    row = {"id": identity, "topic": topic, "place": place, "reason": reason, "at_ms": tx.now_ms}
    if tx.insert_missing(set_aside_events, [row | {"payload": payload[:KEPT_BYTES]}]):
        log.warning("An event of %s (%s) is set aside: %s", topic, place, reason)


def count_set_aside(reader: Reader) -> int:
    return int(reader.value(select(func.count()).select_from(set_aside_events)))
