"""What a deletion does to rows: those made of the media go, and words that may quote it too."""

from collections.abc import Mapping
from typing import Any

import orjson
from sqlalchemy import Text, select, type_coerce

from store import tables
from store.database import Record, Transaction
from store.tables import deliveries, files, frames, reviews, run_events, runs, steps, tasks

ERASED = "The text was removed when the file was deleted."

_OF_MEDIA = (
    tables.fragments,
    tables.parts,
    tables.pushed_hashes,
    tables.segments,
    tables.boundaries,
    tables.late_spans,
    tables.windows,
    tables.window_shapes,
)
_EMPTIED = ("timeline", "init_key", "init_sha256", "conversion_due_ms", "splitter", "flaw")


def erased_error(error: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """An endpoint's message may quote what it was sent. The code stays."""
    return {**error, "message": ERASED} if error else None


def erased_event(data: Mapping[str, Any]) -> dict[str, Any]:
    """Of a run's history or of a webhook."""
    erased = {"error": erased_error(data.get("error")), "reason": None}
    return {name: erased.get(name, value) for name, value in data.items()}


def erase_rows(tx: Transaction, file: Record) -> None:
    """The caller holds the file's lock, and its runs have ended. Repeating it changes nothing."""
    _erase_runs(tx, file.id)
    _erase_webhook_bodies(tx, file.id)
    for table in _OF_MEDIA:
        tx.execute(table.delete().where(table.c.file_id == file.id))
    emptied = dict.fromkeys(_EMPTIED)
    tx.update(files, file.id, held_count=0, error=erased_error(file.error), **emptied)


def _erase_runs(tx: Transaction, file_id: str) -> None:
    its_runs = select(runs.c.id).filter_by(file_id=file_id)
    its_steps = select(steps.c.id).where(steps.c.run_id.in_(its_runs))
    for table, ids in ((runs, its_runs), (steps, its_steps)):
        for row in tx.all(ids.add_columns(table.c.error).where(table.c.error.is_not(None))):
            tx.update(table, row.id, error=erased_error(row.error))
    tx.execute(frames.delete().where(frames.c.step_id.in_(its_steps)))
    tx.execute(tasks.delete().where(tasks.c.step_id.in_(its_steps)))
    decided = dict.fromkeys(("reason", "kinds", "patch_sha256"))
    tx.execute(reviews.update().where(reviews.c.run_id.in_(its_runs)).values(decided))
    text = type_coerce(run_events.c.data, Text)
    has_words = text.contains('"message":') | text.contains('"reason":')
    for event in tx.all(select(run_events).where(run_events.c.run_id.in_(its_runs), has_words)):
        tx.update(run_events, event.run_id, event.sequence, data=erased_event(event.data))


def _erase_webhook_bodies(tx: Transaction, file_id: str) -> None:
    """Those with an output go. The rest are still sent, as a receiver must hear how a run ended."""
    unsent = (deliveries.c.file_id == file_id) & deliveries.c.body.is_not(None)
    tx.execute(deliveries.delete().where(unsent, deliveries.c.topic == "pipeline_window.completed"))
    for row in tx.all(select(deliveries.c.id, deliveries.c.body).where(unsent).with_for_update()):
        body = orjson.loads(row.body)
        if (data := erased_event(body["data"])) != body["data"]:
            erased = orjson.dumps(body | {"data": data}).decode()
            # The answer to an attempt that is under way may quote the old body, so it is not kept.
            tx.update(deliveries, row.id, body=erased, error=None, leased_attempt=None)
