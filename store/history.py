"""A run's own numbered events, which commit with the changes that they tell of."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import bindparam, select

from store.database import Reader, Record, Transaction
from store.tables import run_events, runs

EVENTS_PER_READ = 500

_AFTER = (
    select(run_events)
    .where(run_events.c.run_id == bindparam("run_id"), run_events.c.sequence > bindparam("after"))
    .order_by(run_events.c.sequence)
    .limit(EVENTS_PER_READ)
)


def iso_time(time_ms: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def run_signal(run_id: str) -> str:
    return f"run:{run_id}"


class History:
    """Collects the events of one transaction. The caller holds the run's lock."""

    def __init__(self, tx: Transaction, run: Record) -> None:
        self._tx = tx
        self._run = run
        self._rows: list[dict[str, Any]] = []

    def add(self, topic: str, **fields: Any) -> None:
        run = self._run
        sequence = run.event_count + len(self._rows) + 1
        data = {
            "sequence": sequence,
            "at": iso_time(self._tx.now_ms),
            "run_id": run.id,
            "pipeline_id": run.pipeline_id,
            "file_id": run.file_id,
            "external_id": run.external_id,
            **fields,
        }
        self._rows.append({"run_id": run.id, "sequence": sequence, "topic": topic, "data": data})

    def save(self) -> None:
        if self._rows:
            self._tx.insert(run_events, self._rows)
            self._tx.update(runs, self._run.id, event_count=self._rows[-1]["sequence"])
            self._tx.wakes.add(run_signal(self._run.id))


def events_after(reader: Reader, run_id: str, sequence: int) -> Sequence[Record]:
    return reader.all(_AFTER, run_id=run_id, after=sequence)
