"""A run's own numbered events, which commit with the changes that they tell of."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam, select

from store.clock.times import iso_time
from store.database import Reader, Transaction
from store.database.schema import FileRow, RunEventRow, RunRow, run_events, runs
from store.webhooks.model import Notice, notify, where_and_when

EVENTS_PER_READ = 500

_AFTER = (
    select(run_events)
    .where(run_events.c.run_id == bindparam("run_id"), run_events.c.sequence > bindparam("after"))
    .order_by(run_events.c.sequence)
    .limit(EVENTS_PER_READ)
)


def run_signal(run_id: str) -> str:
    return f"run:{run_id}"


def event_data(run: Mapping[str, Any], sequence: int, now_ms: int, **fields: Any) -> dict[str, Any]:
    about = {name: run[name] for name in ("pipeline_id", "file_id", "external_id")}
    return {"sequence": sequence, "at": iso_time(now_ms), "run_id": run["id"], **about, **fields}


def notice_of(
    run: Mapping[str, Any],
    file: FileRow,
    topic: str,
    data: Mapping[str, Any],
    more: Callable[[], Mapping[str, Any]] = dict,
) -> Notice:
    """Return a run's event as a webhook gets it."""
    # A webhook says more than the history, as its receiver has not asked about this run.
    about = {name: run.get(name) for name in ("pipeline_version", "batch_id")}
    return Notice(topic, file.id, lambda: {**data, **about, **where_and_when(file), **more()})


class History:
    """Collects the events of one transaction. The caller holds the run's lock."""

    def __init__(self, tx: Transaction, run: RunRow, file: FileRow) -> None:
        self._tx = tx
        self._run = vars(run)
        self._file = file
        self._rows: list[dict[str, Any]] = []
        self._notices: list[Notice] = []

    def add(
        self, topic: str, sent_with: Callable[[], Mapping[str, Any]] | None = dict, **fields: Any
    ) -> None:
        """Add an event. `sent_with` gives more fields for webhooks, and None keeps it from them."""
        run = self._run
        sequence = run["event_count"] + len(self._rows) + 1
        data = event_data(run, sequence, self._tx.now_ms, **fields)
        self._rows.append({"run_id": run["id"], "sequence": sequence, "topic": topic, "data": data})
        if sent_with:
            self._notices.append(notice_of(run, self._file, topic, data, sent_with))

    def save(self) -> None:
        if self._rows:
            self._tx.insert(run_events, self._rows)
            self._tx.update(runs, self._run["id"], event_count=self._rows[-1]["sequence"])
            self._tx.wakes.add(run_signal(self._run["id"]))
            notify(self._tx, self._run["org_id"], self._notices)


def events_after(reader: Reader, run_id: str, sequence: int) -> Sequence[RunEventRow]:
    return reader.all(RunEventRow, _AFTER, run_id=run_id, after=sequence)
