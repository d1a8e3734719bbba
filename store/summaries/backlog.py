"""What waits in the whole installation. No count reads finished work."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import ColumnElement, FromClause, case, func, select

from store.database import Reader
from store.database.schema import cards, clips, deliveries, files, orgs, reviews, runs, tasks
from store.events.set_aside import count_set_aside
from store.fleet.cards import ONLINE_MS
from store.fleet.health import silent_count
from store.runs.tasks import DECODERS_QUEUE, FIRST_BACKLOG_POSITION

STALE_AFTER_S = (60, 600, 3600, 86_400)

_MOVED_AT_MS = func.coalesce(files.c.advanced_at_ms, files.c.updated_at_ms)


def gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"fragline_{name}", meaning, value)


def gauges(
    name: str, meaning: str, labels: list[str], values: dict[tuple[str, ...], float]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"fragline_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def read_backlog(reader: Reader, now_ms: int, silent_after_ms: int) -> list[GaugeMetricFamily]:
    def count(table: FromClause, *conditions: ColumnElement[bool]) -> int:
        return int(reader.value(select(func.count()).select_from(table).where(*conditions)))

    is_pending = reviews.c.org_id.in_(select(orgs.c.id)) & (reviews.c.status == "pending")
    converting = count(files, files.c.conversion_due_ms.is_not(None))
    unsent = count(deliveries, deliveries.c.due_ms.is_not(None))
    return [
        *_uploads(reader, now_ms),
        *_fleet(reader, now_ms, silent_after_ms),
        _queues(reader),
        gauge("open_runs", "Not yet ended.", count(runs, runs.c.completed_at_ms.is_(None))),
        gauge("pending_reviews", "Waiting for a person.", count(reviews, is_pending)),
        gauge("pending_conversions", "Whole files that are not yet fragmented.", converting),
        gauge("pending_deliveries", "Webhook deliveries that are still to be sent.", unsent),
        gauge("set_aside_events", "Events that could not be read.", count_set_aside(reader)),
    ]


def _uploads(reader: Reader, now_ms: int) -> Iterator[GaugeMetricFamily]:
    stale = (func.count(case((now_ms - s * 1000 > _MOVED_AT_MS, 1))) for s in STALE_AFTER_S)
    is_open = (files.c.status == "receiving") & files.c.stage.is_distinct_from("processing")
    open_count, oldest_ms, *stale_counts = reader.one(
        tuple[int, ...], select(func.count(), func.min(_MOVED_AT_MS), *stale).where(is_open)
    )
    yield gauge("open_uploads", "Files that are still being sent.", open_count)
    age_s = max(0, now_ms - (oldest_ms or now_ms)) / 1000
    yield gauge("watermark_age_seconds", "The longest that an open upload has stood still.", age_s)
    by_age = zip(STALE_AFTER_S, stale_counts, strict=True)
    meaning = "Open uploads whose watermark has stood still for longer than that."
    yield gauges("stale_uploads", meaning, ["over_seconds"], {(str(s),): n for s, n in by_age})


def _fleet(reader: Reader, now_ms: int, silent_after_ms: int) -> Iterator[GaugeMetricFamily]:
    is_online = cards.c.seen_at_ms > now_ms - ONLINE_MS
    states = {"online": is_online, "offline": ~is_online}
    states["card_missing"] = cards.c.state == "missing"
    totals = (func.count().filter(each) for each in states.values())
    backlog = func.coalesce(func.sum(cards.c.backlog_bytes), 0)
    backlog_bytes, *counts = reader.one(tuple[int, ...], select(backlog, *totals))
    by_state: dict[tuple[str, ...], float] = {(s,): n for s, n in zip(states, counts, strict=True)}
    yield gauges("devices", "Syncs that have reported a card.", ["state"], by_state)
    yield gauge("device_backlog_bytes", "What devices still mean to send.", int(backlog_bytes))
    silent = silent_count(reader, now_ms - silent_after_ms)
    yield gauge("silent_streams", "Not heard from for FRAGLINE_SILENT_AFTER_MS.", silent)
    is_open = select(clips.c.status, func.count()).where(clips.c.due_ms.is_not(None))
    found = dict(reader.all(tuple[str, int], is_open.group_by(clips.c.status)))
    statuses = ("waiting_for_device", "processing")
    yield gauges(
        "open_clips", "Not yet ended.", ["status"], {(s,): found.get(s, 0) for s in statuses}
    )


def _queues(reader: Reader) -> GaugeMetricFamily:
    in_batch = func.count(case((tasks.c.queue_position >= FIRST_BACKLOG_POSITION, 1)))
    query = select(tasks.c.queue, func.count(), in_batch).where(tasks.c.queue_position.is_not(None))
    depths: dict[tuple[str, ...], float] = {}
    for lane, total, batched in [
        (DECODERS_QUEUE, 0, 0),
        *reader.all(tuple[str, int, int], query.group_by(tasks.c.queue)),
    ]:
        name = "decoders" if lane == DECODERS_QUEUE else lane
        depths |= {(name, "live"): total - batched, (name, "batch"): batched}
    meaning = "Tasks that wait for a decoder, or for the endpoint of that id."
    return gauges("queued_tasks", meaning, ["lane", "priority"], depths)
