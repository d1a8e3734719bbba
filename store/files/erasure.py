"""What a deletion does to rows: those made of the media go, and words that may quote it too."""

from collections.abc import Mapping
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Table, Text, select, tuple_, type_coerce

from fragline.outputs import MAX_OUTPUT_BYTES
from fragline.resources import Failure
from store.database import Transaction, schema
from store.database.schema import (
    FileRow,
    RunEventRow,
    deliveries,
    files,
    frames,
    reviews,
    run_events,
    runs,
    steps,
    tasks,
)
from store.paging import count_fitting

ERASED = "The text was removed when the file was deleted."
# In one transaction, for which all other writes may have to wait.
ROWS_AT_ONCE = 2000
BYTES_AT_ONCE = 4 << 20

_BODIES_AT_ONCE = BYTES_AT_ONCE // MAX_OUTPUT_BYTES
_OF_MEDIA = (
    schema.alerts,
    schema.findings,
    schema.places,
    schema.telemetry,
    schema.attachments,
    schema.fragments,
    schema.parts,
    schema.pushed_hashes,
    schema.segments,
    schema.boundaries,
    schema.late_spans,
    schema.windows,
)
_EMPTIED = (
    *("timeline", "init_key", "init_sha256", "conversion_due_ms"),
    *("splitter", "parse_error", "indexing", "telemetry", "camera_ms", "shown_at_ms"),
)
# There are more of these the longer a file is.
_TOPICS_OF_WINDOWS = (
    "pipeline_window.completed",
    "pipeline_step.progress",
    "pipeline_step.retrying",
    "pipeline_step.waiting_external",
)


def erased_error(error: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Return an error without its message, which may quote what an endpoint was sent."""
    return {**error, "message": ERASED} if error else None


def erased_event(data: Mapping[str, Any]) -> dict[str, Any]:
    """Return the data of a run's event or of a webhook, without words that may quote media."""
    erased = {"error": erased_error(data.get("error")), "reason": None}
    return {name: erased.get(name, value) for name, value in data.items()}


def erase_record(tx: Transaction, file: FileRow) -> None:
    """Empty a locked file's own row. `erase_some` goes on to the rows that may be many."""
    shapes, emptied = schema.window_shapes, dict.fromkeys(_EMPTIED)
    tx.execute(shapes.delete().where(shapes.c.file_id == file.id))
    ended: dict[str, Any] = {"held_count": 0, "error": erased_error(file.error)}
    ended |= dict.fromkeys(("awaits_settings", "has_route"), False)
    tx.update(files, file.id, **ended, **emptied)


def erase_some(tx: Transaction, file_id: str) -> bool:
    """Erase a bounded share of a deleted file's rows, and return whether any may be left.

    The caller holds the file's lock, and its runs have ended.
    """
    its_runs = select(runs.c.id).filter_by(file_id=file_id)
    its_steps = select(steps.c.id).where(steps.c.run_id.in_(its_runs))
    unsent = (deliveries.c.file_id == file_id) & deliveries.c.body.is_not(None)
    with_output = unsent & deliveries.c.topic.in_(("pipeline_window.completed", "finding.created"))
    its_events = run_events.c.run_id.in_(its_runs)
    if _delete_first(tx, deliveries, with_output, _BODIES_AT_ONCE) == _BODIES_AT_ONCE:
        return True
    if _delete_some_tasks(tx, tasks.c.step_id.in_(its_steps)):
        return True
    room = ROWS_AT_ONCE
    for table, is_its_own in (
        (frames, frames.c.step_id.in_(its_steps)),
        (schema.first_states, schema.first_states.c.step_id.in_(its_steps)),
        (run_events, its_events & run_events.c.topic.in_(_TOPICS_OF_WINDOWS)),
        *((table, table.c.file_id == file_id) for table in _OF_MEDIA),
    ):
        room -= _delete_first(tx, table, is_its_own, room)
        if not room:
            return True
    for table, ids in ((runs, its_runs), (steps, its_steps)):
        failed = ids.add_columns(table.c.error).where(table.c.error.is_not(None))
        for row_id, error in tx.all(tuple[str, Failure], failed):
            tx.update(table, row_id, error=erased_error(error))
    decided = dict.fromkeys(("reason", "kinds", "patch_sha256"))
    tx.execute(reviews.update().where(reviews.c.run_id.in_(its_runs)).values(decided))
    text = type_coerce(run_events.c.data, Text)
    has_words = text.contains('"message":') | text.contains('"reason":')
    for event in tx.all(RunEventRow, select(run_events).where(its_events, has_words)):
        tx.update(run_events, event.run_id, event.sequence, data=erased_event(event.data))
    _erase_webhook_bodies(tx, unsent)
    return False


def _delete_first(tx: Transaction, table: Table, where: ColumnElement[bool], count: int) -> int:
    first = select(*table.primary_key).where(where).limit(count).correlate(None)
    return tx.execute(table.delete().where(tuple_(*table.primary_key).in_(first)))


def _delete_some_tasks(tx: Transaction, where: ColumnElement[bool]) -> bool:
    """Return whether any may be left."""
    sizes = select(*tasks.primary_key, tasks.c.output_bytes).where(where)
    rows = tx.all(tuple[str, int, int], sizes.order_by(*tasks.primary_key).limit(ROWS_AT_ONCE))
    some = rows[: max(1, count_fitting((size for *_, size in rows), BYTES_AT_ONCE))]
    for step_id, last_ms in {step_id: at_ms for step_id, at_ms, _ in some}.items():
        up_to_last = (tasks.c.step_id == step_id) & (tasks.c.core_start_ms <= last_ms)
        tx.execute(tasks.delete().where(up_to_last))
    return len(some) < len(rows) or len(rows) == ROWS_AT_ONCE


def _erase_webhook_bodies(tx: Transaction, unsent: ColumnElement[bool]) -> None:
    """Take the words out of bodies that are still sent: a receiver must hear how a run ended."""
    bodies = select(deliveries.c.id, deliveries.c.body).where(unsent).with_for_update()
    for delivery_id, text in tx.all(tuple[str, str], bodies):
        body = orjson.loads(text)
        if (data := erased_event(body["data"])) != body["data"]:
            erased = orjson.dumps(body | {"data": data}).decode()
            # The answer to an attempt that is under way may quote the old body, so it is not kept.
            tx.update(deliveries, delivery_id, body=erased, error=None, leased_attempt=None)
