"""Records a person's decision on a review, and what it does to the step."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from fragline.errors import Refusal
from scheduler.run.advance import advance_run
from scheduler.run.reviews import audit_decision, review_output
from scheduler.run.state import RunState
from store.access.audit import Actor
from store.database import Transaction
from store.database.schema import ReviewRow, reviews, tasks
from store.runs import tasks as task_rows
from store.runs.reviews import get_review
from store.runs.tasks import Outcome, Report


class Decision(NamedTuple):
    status: str  # approved or rejected
    decided_by: str
    reason: str | None = None
    annotations: Sequence[dict[str, Any]] = ()
    reviewed_kinds: Sequence[str] = ()


def decide(
    tx: Transaction, org_id: str, review_id: str, decision: Decision, actor: Actor | None = None
) -> ReviewRow:
    """Record a decision. The run's lock picks one of two people who decide at once."""
    state = RunState.locked(tx, get_review(tx, org_id, review_id).run_id)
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
    audit_decision(
        tx, actor or Actor(decision.decided_by), review, decision.status, corrected_kinds=kinds
    )
    approval = Report(Outcome.SUCCEEDED, review_output("approved", decision.annotations))
    report = approval if decision.status == "approved" else Report(Outcome.SKIPPED)
    tx.update(tasks, review.step_id, 0, **task_rows.reported(tx, report))
    step = state.steps[review.step_key]
    told = (review_id, decision.status, decision.decided_by)
    state.record_review_event("decided", step, *told, reason=decision.reason)
    state.save()
    tx.emit("runs", review.file_id, org_id=org_id, run_id=review.run_id, reason="review_decided")
    return get_review(tx, org_id, review_id)


def _check_pending(review: ReviewRow, now_ms: int) -> None:
    if review.status in ("approved", "rejected"):
        message = f"{review.decided_by} has already {review.status} it, with another result."
        raise Refusal("review_conflict", message)
    if review.status == "cancelled":
        raise Refusal("review_not_pending")
    if review.status == "expired" or now_ms >= review.expires_at_ms:
        raise Refusal("review_expired")


def decide_and_advance(
    tx: Transaction,
    org_id: str,
    review_id: str,
    decision: Decision,
    actor: Actor,
    retry_base_ms: int,
) -> ReviewRow:
    """Decide and advance the run in one commit, so that nothing can end the run in between."""
    review = decide(tx, org_id, review_id, decision, actor)
    advance_run(tx, review.run_id, retry_base_ms)
    return review
