"""One run as one transaction sees it. Every change of a run's or a step's status is made here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from fragline.definitions import Step
from fragline.resources import Failure, RunFailure, RunStatus, StepStatus
from fragline.spans import Span
from store.clock.times import iso_time
from store.database import Transaction
from store.database.schema import (
    FileRow,
    RunRow,
    StepRow,
    TaskRow,
    reviews,
    runs,
    steps,
    tasks,
)
from store.files.model import boundary_by_ms, load_files
from store.monitoring.notes import note_run
from store.runs.batches import BATCHES_SIGNAL
from store.runs.endpoints import endpoint_id_of
from store.runs.history import History
from store.runs.model import lock_run, steps_by_run
from store.runs.pipelines import definition_of_run
from store.runs.results import TaskPlace, output_json_of, window_of, window_on_clock
from store.runs.tasks import CANCELLATIONS_SIGNAL
from store.states import OPEN, RUN, STEP

PROGRESS_EVERY_MS = 10_000

_CHANGING = StepRow.__match_args__[StepRow.__match_args__.index("status") :]
_RUN_TOPICS = {"running": "started", "succeeded": "completed"}


@dataclass
class StepState:
    id: str
    spec: Step
    now: StepRow
    stored: StepRow
    finished_spans: list[Span] = field(default_factory=list)  # cores finished in this transaction
    found_cores_ms: list[int] = field(default_factory=list)  # those of them with annotations
    endpoint_id: str | None = None  # once it has been looked up

    @property
    def is_open(self) -> bool:
        return self.now.status in OPEN

    @property
    def has_just_ended(self) -> bool:
        return self.stored.status != self.now.status and not self.is_open

    def become(self, status: StepStatus) -> None:
        self.now.status = STEP.check(self.now.status, status)


class RunState:
    def __init__(
        self, tx: Transaction, run: RunRow, file: FileRow, rows: Iterable[StepRow]
    ) -> None:
        self.tx = tx
        self.run = run
        self.status = run.status
        self.file = file
        self.definition = definition_of_run(tx, run.id, run.pipeline_id, run.pipeline_version)
        specs = self.definition.steps
        self.steps: dict[str, StepState] = {
            row.key: StepState(row.id, specs[row.key], StepRow(**vars(row)), row) for row in rows
        }
        self._history = History(tx, self.run, self.file)
        self._changes: dict[str, Any] = {}

    @classmethod
    def locked(cls, tx: Transaction, run_id: str) -> Self:
        (state,) = cls.of_each(tx, [lock_run(tx, run_id)])
        return state

    @classmethod
    def of_each(cls, tx: Transaction, locked: Sequence[RunRow]) -> list[Self]:
        files = load_files(tx, {run.file_id for run in locked})
        rows = steps_by_run(tx, [run.id for run in locked])
        return [cls(tx, run, files[run.file_id], rows[run.id]) for run in locked]

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "running")

    @property
    def ids(self) -> dict[str, object]:
        return {"file_id": self.file.id, "run_id": self.run.id}

    @property
    def checked_late_count(self) -> int:
        """Return how many of the file's late spans its tasks have been checked against."""
        return int(self._changes.get("late_count", self.run.late_count))

    def needs_of(self, step: StepState) -> list[StepState]:
        return [self.steps[key] for key in step.spec.needs]

    def endpoint_id_of(self, step: StepState) -> str:
        step.endpoint_id = step.endpoint_id or endpoint_id_of(self.tx, self.run.org_id, step.spec)
        return step.endpoint_id

    def final_ms(self, step: StepState, done_ms: int) -> int:
        """Return its watermark when its windows are done that far."""
        # The next may report in its overlap.
        if step.spec.reach_ms == step.spec.lag_ms:
            return max(0, done_ms - step.spec.lag_ms)
        return boundary_by_ms(self.tx, self.file.id, done_ms - step.spec.reach_ms)

    def save(self) -> None:
        if self._changes:
            self.tx.update(runs, self.run.id, **self._changes)
        for step in self.steps.values():
            if step.now != step.stored:
                changed = {name: getattr(step.now, name) for name in _CHANGING}
                self.tx.update(steps, step.id, **changed)
        self._history.save()

    def change(self, **columns: Any) -> None:
        self._changes |= columns

    def start(self) -> None:
        self.change(started_at_ms=self.run.started_at_ms or self.tx.now_ms)
        self._become("running")

    def restart(self) -> None:
        """Reopen the run. Rewind its steps first."""
        for step in self.steps.values():
            if step.is_open:
                step.now.watermark_ms = self.final_ms(step, step.now.opened_ms)
        self.change(error=None, cancel_requested_at_ms=None, completed_at_ms=None)
        if self.run.batch_id:  # it waits for room again
            self.change(awaits_admission=True)
        else:
            self.change(started_at_ms=self.run.started_at_ms or self.tx.now_ms)
        self._become("pending" if self.run.batch_id else "running", topic="retried")

    def end(self, status: RunStatus, error: RunFailure | None = None) -> None:
        """End the run, and cancel whatever of it is still open."""
        for step in self.steps.values():
            if step.is_open:
                self.end_step(step, "cancelled")
        self.change(error=error, completed_at_ms=self.tx.now_ms)
        self._become(status, error=error)
        if self.run.batch_id:
            self.tx.wakes.add(BATCHES_SIGNAL)

    def cancel(self) -> None:
        self.change(cancel_requested_at_ms=self.tx.now_ms)
        self.end("cancelled")

    def fail(self, code: str, message: str, step: StepState | None = None) -> None:
        if step and step.is_open:
            self.end_step(step, "failed", {"code": code, "message": message})
        self.end(
            "failed",
            {"code": code, "message": message, "step_key": step.spec.key if step else None},
        )

    def fail_window(self, code: str, message: str, step: StepState) -> None:
        """Fail the run. While its file is arriving, only mark the step, so that windows go on."""
        if self.file.duration_ms is None and step.is_open:
            step.now.error = step.now.error or {"code": code, "message": message}
        else:
            self.fail(code, message, step)

    @property
    def failing_step(self) -> StepState | None:
        """Return the first step with an error. The run fails for it once its windows end."""
        return next((step for step in self.steps.values() if step.now.error), None)

    def ready_step(self, step: StepState) -> None:
        if step.now.status == "pending":
            step.become("ready")
            step.now.ready_at_ms = self.tx.now_ms

    def start_step(self, step: StepState, attempt: int) -> None:
        self.ready_step(step)
        step.now.attempt = max(step.now.attempt, attempt)
        if step.now.status == "ready":
            step.become("running")
            step.now.started_at_ms = step.now.progress_at_ms = self.tx.now_ms
            self._record_step_event("pipeline_step.started", step)

    def wait_step(
        self, step: StepState, status: StepStatus, deadline_ms: int, **fields: Any
    ) -> None:
        step.now.deadline_at_ms = deadline_ms
        if step.now.status != status:
            step.become(status)
            self._record_step_event(f"pipeline_step.{status}", step, **fields)

    def show_outage(self, step: StepState, code: str, message: str) -> None:
        was = step.now.outage
        since = was["since"] if was and was["code"] == code else iso_time(self.tx.now_ms)
        step.now.outage = {"code": code, "message": message, "since": since}

    def record_review_event(
        self, what: str, step: StepState, review_id: str, decision: str, by: str | None, **more: Any
    ) -> None:
        told = {"review_id": review_id, "status": decision, "decision": decision, "decided_by": by}
        self._record_step_event(f"pipeline_review.{what}", step, **told, **more)

    def raise_watermark(self, step: StepState, watermark_ms: int) -> None:
        if watermark_ms > step.now.watermark_ms:
            step.now.watermark_ms = watermark_ms
            if self.tx.now_ms - (step.now.progress_at_ms or self.tx.now_ms) >= PROGRESS_EVERY_MS:
                step.now.progress_at_ms = self.tx.now_ms
                self._record_step_event("pipeline_step.progress", step)

    def end_step(self, step: StepState, status: StepStatus, error: Failure | None = None) -> None:
        step.become(status)
        step.now.error, step.now.completed_at_ms = error, self.tx.now_ms
        step.now.deadline_at_ms = step.now.outage = None
        if status in ("failed", "cancelled"):
            self._cancel_tasks(step)
        ending = "completed" if status == "succeeded" else status
        self._record_step_event(f"pipeline_step.{ending}", step)

    def end_task(
        self,
        step: StepState,
        task: TaskPlace | TaskRow,
        status: StepStatus,
        attempt: int,
        error: Failure | None = None,
    ) -> None:
        """Note a task whose row has been given its last status."""
        step.finished_spans.append((task.core_start_ms, task.end_ms))
        step.now.failed_window_count += status == "failed" and step.spec.shape is not None

        def with_output() -> dict[str, Any]:
            output = output_json_of(self.tx, step.id, task.core_start_ms)
            return {"window": window_on_clock(task, self.file), "output": output}

        if step.spec.shape:
            fields = {
                "window": window_of(task),
                "status": status,
                "attempt": attempt,
                "error": error,
            }
            sent_with = with_output if step.spec.notifies else None
            self._record_step_event(
                "pipeline_window.completed", step, sent_with=sent_with, **fields
            )

    def record_retry_event(
        self, step: StepState, task: TaskRow, error: Failure, delay_ms: int
    ) -> None:
        fields = {"attempt": task.attempt, "error": error, "delay_ms": delay_ms}
        self._record_step_event("pipeline_step.retrying", step, window=window_of(task), **fields)

    def _record_step_event(self, topic: str, step: StepState, **fields: Any) -> None:
        about: dict[str, Any] = {
            "step_run_id": step.id,
            "step_key": step.spec.key,
            "namespace": step.spec.namespace,
            "status": step.now.status,
            "attempt": step.now.attempt,
            "watermark_ms": step.now.watermark_ms,
            "error": step.now.error,
            "failed_window_count": step.now.failed_window_count,
        }
        self._history.add(topic, **about | fields)

    def _become(self, status: RunStatus, topic: str = "", error: RunFailure | None = None) -> None:
        self.status = self._changes["status"] = RUN.check(self.status, status)
        topic = topic or _RUN_TOPICS.get(status, status)
        self._history.add(f"pipeline_run.{topic}", status=status, error=error)
        cause = {name: error.get(name) for name in ("step_key", "code")} if error else {}
        self.tx.on_commit.append(partial(note_run, status, not self.is_open, self.ids | cause))

    def _cancel_tasks(self, step: StepState) -> None:
        its_open = (tasks.c.step_id == step.id) & tasks.c.status.in_(OPEN)
        cleared = dict.fromkeys(("queue_position", "due_ms", "outcome", "output", "state"))
        self.tx.execute(
            tasks.update().where(its_open), status="cancelled", output_bytes=0, **cleared
        )
        self.tx.wakes.add(CANCELLATIONS_SIGNAL)
        if step.spec.type == "review":
            pending = reviews.update().filter_by(
                run_id=self.run.id, step_id=step.id, status="pending"
            )
            self.tx.execute(pending.values(status="cancelled"))
