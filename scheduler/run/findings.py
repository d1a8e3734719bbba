"""Indexes what a run's windows found, and raises their alerts, as they are settled."""

from collections.abc import Iterable

from fragline.definitions import Definition, Step
from scheduler.run.state import RunState
from store.database.schema import TaskRow
from store.findings import index
from store.findings.alerts import LEAST_BREAK_MS, Alerts, Source

ANNOTATIONS_PER_TRANSACTION = 2000  # or those of one output
ANNOTATIONS_ON_LOOP = 200

_BYTES_OF_ANNOTATION = 50  # at the least


def annotation_count(task: TaskRow) -> int:
    """Return how many annotations a task has reported, or else the most that it can have."""
    known = task.annotation_count
    return task.output_bytes // _BYTES_OF_ANNOTATION if known is None else known


def record_findings(state: RunState) -> None:
    tx, alerts = state.tx, None
    for key, step in state.steps.items():
        found = step.found_cores_ms
        new = index.add(tx, state.run, state.file, step.id, found) if found else []
        has_ended = step.has_just_ended
        if step.spec.type == "review" and has_ended and step.now.status == "succeeded":
            index.correct(tx, state.run, state.definition, key)
        # Whatever became of a window, an alert may have waited for it.
        traits = step.spec.traits
        may_have_waited = step.spec.shape and (traits.reports or traits.is_users_own)
        if new or (may_have_waited and (step.finished_spans or has_ended)):
            alerts = alerts or Alerts(tx, state.run, state.file)
            break_ms = _break_ms(_with_upstream(state.definition, step.spec))
            alerts.hear(Source(step.id, key, break_ms, step.is_open), new)


def _with_upstream(definition: Definition, step: Step) -> list[Step]:
    return [step, *(definition.steps[key] for key in definition.upstream[step.key])]


def _break_ms(steps: Iterable[Step]) -> int:
    """Return how far apart the findings of one event can be: as far as the frames were."""
    return max(LEAST_BREAK_MS, *(step.options.get("every_ms", 0) for step in steps))
