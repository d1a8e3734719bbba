"""A review step: opening its task for a person, and what a decision or the lack of one does."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import select

from fragline.errors import Refusal
from fragline.outputs import Output
from scheduler.run.state import RunState, StepState
from store.access import audit
from store.access.audit import Actor
from store.clock.times import iso_time
from store.database import Record, Transaction
from store.database.schema import reviews, tasks
from store.ids import new_id
from store.runs import tasks as task_rows
from store.runs.reviews import get_review
from store.runs.tasks import Outcome, Report

_EXPIRED = {"code": "review_expired", "message": "Nobody decided the review in time."}


class Decision(NamedTuple):
    status: str  # approved or rejected
    decided_by: str
    reason: str | None = None
    annotations: Sequence[dict[str, Any]] = ()
    reviewed_kinds: Sequence[str] = ()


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
    review = state.tx.one(select(reviews).filter_by(**is_pending))
    state.tx.update(reviews, review.id, status="expired", decided_at_ms=state.tx.now_ms)
    on_expiry = step.spec.options["on_expiry"]
    _record(state.tx, Actor("scheduler"), review, "expired", on_expiry=on_expiry)
    state.record_review_event("expired", step, review.id, "expired", None, on_expiry=on_expiry)
    return {
        "approve": Report(Outcome.SUCCEEDED, _output("expired", ())),
        "reject": Report(Outcome.SKIPPED),
        "fail": Report(Outcome.FAILED, error=_EXPIRED),
    }[on_expiry]


def decide(
    tx: Transaction, org_id: str, review_id: str, decision: Decision, actor: Actor | None = None
) -> Record:
    """The run's lock picks one of two people who decide at once. The caller then advances it."""
    state = RunState(tx, get_review(tx, org_id, review_id).run_id)
    review = get_review(tx, org_id, review_id)
    kinds = sorted({*decision.reviewed_kinds, *(each["kind"] for each in decision.annotations)})
    patch_sha256 = hashlib.sha256(orjson.dumps([kinds, decision.annotations])).hexdigest()
    is_erased = state.file.status == "deleted"  # and its patch with it
    if review.status == decision.status and (is_erased or review.patch_sha256 == patch_sha256):
        return review
    _check_pending(review, tx.now_ms)
    decided = {
        "status": decision.status,
        "decided_by": decision.decided_by,
        "reason": decision.reason,
    }
    patch = {"kinds": kinds, "patch_sha256": patch_sha256, "decided_at_ms": tx.now_ms}
    tx.update(reviews, review_id, **decided, **patch)
    _record(tx, actor or Actor(decision.decided_by), review, decision.status, corrected_kinds=kinds)
    approval = Report(Outcome.SUCCEEDED, _output("approved", decision.annotations))
    report = approval if decision.status == "approved" else Report(Outcome.SKIPPED)
    tx.update(tasks, review.step_id, 0, **task_rows.reported(tx, report))
    step = state.steps[review.step_key]
    told = (review_id, decision.status, decision.decided_by)
    state.record_review_event("decided", step, *told, reason=decision.reason)
    state.save()
    tx.emit("runs", review.file_id, org_id=org_id, run_id=review.run_id, reason="review_decided")
    return get_review(tx, org_id, review_id)


def _record(tx: Transaction, actor: Actor, review: Record, status: str, **details: Any) -> None:
    """Not the reason or the corrections: they may quote the footage, and an entry outlives it."""
    about = {"review_id": review.id, "run_id": review.run_id, "step_key": review.step_key}
    audit.record(tx, review.org_id, actor, f"review.{status}", review.file_id, **about, **details)


def _check_pending(review: Record, now_ms: int) -> None:
    if review.status in ("approved", "rejected"):
        message = f"{review.decided_by} has already {review.status} it, with another result."
        raise Refusal("review_conflict", message)
    if review.status == "cancelled":
        raise Refusal("review_not_pending")
    if review.status == "expired" or now_ms >= review.expires_at_ms:
        raise Refusal("review_expired")


def _output(decision: str, annotations: Sequence[dict[str, Any]]) -> Output:
    return {"metadata": {"decision": decision}, "annotations": list(annotations)}
