"""Webhooks, and their deliveries, which commit with the changes that they tell of."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import orjson
from sqlalchemy import bindparam, func, null, select

from fragline.errors import Refusal
from store.clock.times import iso_time_of_day_or_none
from store.database import Reader, Transaction, select_as
from store.database.schema import DeliveryRow, FileRow, WebhookRow, deliveries, orgs, webhooks
from store.ids import new_id
from store.paging import PageRequest, RowPage, read_page

DELIVERIES_SIGNAL = "deliveries"
MAX_WEBHOOKS = 100  # of one organization

_ENDINGS = {
    "pipeline_run": "created started retried completed failed filtered cancelled",
    "pipeline_step": "started progress waiting_external waiting_review retrying completed failed "
    "skipped cancelled",
    "pipeline_review": "decided expired",
    "pipeline_window": "completed",
    "pipeline_batch": "created completed",
    "file": "receiving sealed ready failed",
    "clip": "created ready failed cancelled",
    "stream": "silent",
    "finding": "created",
}
TOPICS = [f"{kind}.{ending}" for kind, endings in _ENDINGS.items() for ending in endings.split()]
PATTERNS = frozenset((*TOPICS, *(f"{kind}.*" for kind in _ENDINGS), "*"))
ALERT_TOPIC = "finding.created"

_SUBSCRIBED = select(webhooks.c.id, webhooks.c.topics).where(
    webhooks.c.org_id == bindparam("org_id")
)


class AlertRule(NamedTuple):
    """Which findings a webhook is told of."""

    kinds: Sequence[str] = ()
    min_confidence: float | None = None
    streams: Sequence[str] = ()  # patterns
    cooldown_ms: int = 0


class Notice(NamedTuple):
    topic: str
    file_id: str | None
    data: Callable[[], Mapping[str, Any]]  # called only if somebody listens


def notify(tx: Transaction, org_id: str, notices: Collection[Notice]) -> None:
    subscribed, rows = (
        tx.all_once(tuple[str, list[str]], _SUBSCRIBED, org_id=org_id) if notices else (),
        [],
    )
    for topic, file_id, data in notices if subscribed else ():
        if listening := [id_ for id_, topics in subscribed if _matches(topic, topics)]:
            rows += deliveries_of(tx, listening, topic, file_id, data())
    send(tx, rows)


def deliveries_of(
    tx: Transaction,
    webhook_ids: Iterable[str],
    topic: str,
    file_id: str | None,
    data: Mapping[str, Any],
) -> list[dict[str, Any]]:
    body = orjson.dumps({"topic": topic, "data": data}).decode()
    row = {"topic": topic, "file_id": file_id, "body": body, "status": "pending"}
    times = {"attempt": 0, "created_at_ms": tx.now_ms, "due_ms": tx.now_ms}
    return [{"id": new_id(), "webhook_id": each, **row, **times} for each in webhook_ids]


def send(tx: Transaction, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        tx.insert(deliveries, rows)
        tx.wakes.add(DELIVERIES_SIGNAL)


def wants_alerts(topics: Iterable[str]) -> bool:
    """Return whether the topics name alerts. `*` does not, as their URLs open footage."""
    return _matches(ALERT_TOPIC, set(topics) - {"*"})


def _matches(topic: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(topic, pattern) for pattern in patterns)


def where_and_when(file: FileRow) -> dict[str, Any]:
    recorded_at = iso_time_of_day_or_none(file.recorded_at_ms)
    where = {"stream": file.stream, "camera": file.camera, "labels": file.labels or {}}
    return where | {"recorded_at": recorded_at}


def create_webhook(
    tx: Transaction,
    org_id: str,
    webhook_id: str,
    url: str,
    topics: Sequence[str],
    sealed: str,
    rule: AlertRule | None = None,
) -> WebhookRow:
    tx.exists(select(orgs.c.id).filter_by(id=org_id).with_for_update(key_share=True))
    if tx.value(select(func.count()).where(webhooks.c.org_id == org_id)) >= MAX_WEBHOOKS:
        raise Refusal("too_many_webhooks", f"There are {MAX_WEBHOOKS} already. Delete one first.")
    row = {"id": webhook_id, "org_id": org_id, "url": url, "topics": topics, "sealed": sealed}
    tx.insert(webhooks, [row | {"created_at_ms": tx.now_ms, "alert_rule": rule and rule._asdict()}])
    return get_webhook(tx, org_id, webhook_id)


def get_webhook(reader: Reader, org_id: str, webhook_id: str) -> WebhookRow:
    found = reader.first(WebhookRow, select(webhooks).filter_by(id=webhook_id, org_id=org_id))
    if found is None:
        raise Refusal("webhook_not_found")
    return found


def list_webhooks(reader: Reader, org_id: str, page: PageRequest) -> RowPage[WebhookRow]:
    return read_page(
        reader, WebhookRow, select(webhooks).filter_by(org_id=org_id), webhooks.c.id, page
    )


def delivery_error(reader: Reader, webhook_id: str) -> str | None:
    """Return why a delivery waits for another attempt, or else why the last one was given up."""
    errors, due_ms = (
        select(deliveries.c.error).filter_by(webhook_id=webhook_id),
        deliveries.c.due_ms,
    )
    retried = errors.where(due_ms.is_not(None), deliveries.c.error.is_not(None))
    ended = errors.where(due_ms.is_(None))
    error: str | None = reader.value(retried.order_by(due_ms.desc()).limit(1))
    return error or reader.value(ended.order_by(deliveries.c.id.desc()).limit(1))


def delete_webhook(tx: Transaction, org_id: str, webhook_id: str) -> WebhookRow:
    """Delete a webhook with what is unsent. The rest of its log goes when it is old."""
    webhook = get_webhook(tx, org_id, webhook_id)
    tx.execute(webhooks.delete().filter_by(id=webhook_id))
    tx.execute(
        deliveries.delete().filter_by(webhook_id=webhook_id).where(deliveries.c.due_ms.is_not(None))
    )
    return webhook


def list_deliveries(
    reader: Reader, org_id: str, webhook_id: str, page: PageRequest, status: str | None
) -> RowPage[DeliveryRow]:
    get_webhook(reader, org_id, webhook_id)
    query = select_as(DeliveryRow, deliveries, body=null()).filter_by(webhook_id=webhook_id)
    return read_page(
        reader,
        DeliveryRow,
        query.filter_by(status=status) if status else query,
        deliveries.c.id,
        page,
    )
