"""Opens a review step's task for a person, and ends it when nobody has decided in time."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from fragline.outputs import Output
from scheduler.run.state import RunState, StepState
from store.access import audit
from store.access.audit import Actor
from store.clock.times import iso_time
from store.database import Transaction
from store.database.schema import ReviewRow, reviews, tasks
from store.ids import new_id
from store.runs.tasks import Outcome, Report

_EXPIRED = {"code": "review_expired", "message": "Nobody decided the review in time."}


def open_review(state: RunState, step: StepState) -> None:
    tx, options, attempt = state.tx, step.spec.options, step.now.attempt + 1
    expires_at_ms, review_id = tx.now_ms + options["expires_after_ms"], new_id()
    upstream = (state.steps[key] for key in state.definition.upstream[step.spec.key])
    namespaces = sorted(
        each.spec.namespace
        for each in upstream
        if each.now.status == "succeeded" and each.spec.type not in ("filter", "join")
    )
    run = {"org_id": state.run.org_id, "run_id": state.run.id, "file_id": state.file.id}
    about = {"step_id": step.id, "step_key": step.spec.key, "input_namespaces": namespaces}
    row = {"id": review_id, "status": "pending", "instructions": options.get("instructions")}
    times = {"created_at_ms": tx.now_ms, "expires_at_ms": expires_at_ms}
    tx.insert(reviews, [{**run, **about, **row, **times}])
    tx.update(tasks, step.id, 0, status="waiting_review", attempt=attempt, due_ms=expires_at_ms)
    state.start_step(step, attempt)
    told = {"review_id": review_id, "expires_at": iso_time(expires_at_ms)}
    state.wait_step(step, "waiting_review", expires_at_ms, **told)


def expire_review(state: RunState, step: StepState) -> Report:
    is_pending = {"run_id": state.run.id, "step_id": step.id, "status": "pending"}
    review = state.tx.one(ReviewRow, select(reviews).filter_by(**is_pending))
    state.tx.update(reviews, review.id, status="expired", decided_at_ms=state.tx.now_ms)
    on_expiry = step.spec.options["on_expiry"]
    audit_decision(state.tx, Actor("scheduler"), review, "expired", on_expiry=on_expiry)
    state.record_review_event("expired", step, review.id, "expired", None, on_expiry=on_expiry)
    return {
        "approve": Report(Outcome.SUCCEEDED, review_output("expired", ())),
        "reject": Report(Outcome.SKIPPED),
        "fail": Report(Outcome.FAILED, error=_EXPIRED),
    }[on_expiry]


def audit_decision(
    tx: Transaction, actor: Actor, review: ReviewRow, status: str, **details: Any
) -> None:
    """Put a decision in the audit log, without its reason or its corrections."""
    # Not the reason or the corrections: they may quote the footage, and an entry outlives it.
    about = {"review_id": review.id, "run_id": review.run_id, "step_key": review.step_key}
    audit.record(tx, review.org_id, actor, f"review.{status}", review.file_id, **about, **details)


def review_output(decision: str, annotations: Sequence[dict[str, Any]]) -> Output:
    return {"metadata": {"decision": decision}, "annotations": list(annotations)}
