"""Listing and deciding reviews."""

import asyncio
from typing import Annotated

from aiohttp import web
from pydantic import AfterValidator, Field

from api import views
from api.call import Call, Routes, valid
from api.paging import Paged, list_reply
from api.replies import json_reply
from api.request_body import read_json
from fragline.errors import Refusal
from fragline.outputs import Annotations, Kind, timing_issues
from fragline.resources import ReviewStatus
from fragline.validation import StrictModel, Uuid, without_nul
from scheduler.advance import advance_run
from scheduler.reviews import Decision, decide
from store import reviews
from store.database import Record, Transaction

routes = Routes()

MAX_APPROVAL_BYTES = 16 << 20


class _Listing(Paged):
    status: ReviewStatus | None = None
    run_id: Uuid | None = None


class _Patch(StrictModel):
    annotations: Annotations = Field(default=[])
    reviewed_kinds: list[Kind] = Field(default=[], max_length=1000)


class _Approval(StrictModel):
    metadata_patch: _Patch | None = None


class _Rejection(StrictModel):
    reason: Annotated[str, Field(max_length=2000), AfterValidator(without_nul)] | None = None


@routes.on("GET", "/pipeline-reviews")
async def list_reviews(call: Call) -> web.Response:
    query = call.query(_Listing)
    filters = query.model_dump(exclude=set(Paged.model_fields), exclude_none=True)
    page = await call.database.read(reviews.list_reviews, call.org_id, query.by_text(), filters)
    return list_reply(map(views.review, page.rows), page)


@routes.on("GET", "/pipeline-reviews/{review_id}")
async def get_review(call: Call) -> web.Response:
    row = await call.database.read(reviews.get_review, call.org_id, call.id("review"))
    return json_reply(views.review(row))


@routes.on("POST", "/pipeline-reviews/{review_id}/approve")
async def approve(call: Call) -> web.Response:
    await call.database.read(reviews.get_review, call.org_id, call.id("review"))
    raw = await read_json(call.request, MAX_APPROVAL_BYTES, if_empty=b"{}")
    return await _decided(call, await asyncio.to_thread(_approval, raw, call.key.name))


@routes.on("POST", "/pipeline-reviews/{review_id}/reject")
async def reject(call: Call) -> web.Response:
    body = valid(_Rejection, await read_json(call.request, if_empty=b"{}"))
    return await _decided(call, Decision("rejected", call.key.name, body.reason))


def _approval(raw: object, decided_by: str) -> Decision:
    patch = valid(_Approval, raw).metadata_patch or _Patch()
    if issues := timing_issues(patch.annotations, ("metadata_patch", "annotations"), None):
        raise Refusal("invalid_request", issues=issues)
    annotations = [each.model_dump(exclude_none=True) for each in patch.annotations]
    return Decision("approved", decided_by, None, annotations, patch.reviewed_kinds)


async def _decided(call: Call, decision: Decision) -> web.Response:
    def transact(tx: Transaction) -> Record:
        review = decide(tx, call.org_id, call.id("review"), decision)
        # At once, so that nothing which ends the run can come between a decision and its effect.
        advance_run(tx, review.run_id, call.services.settings.retry_base_ms)
        return review

    return json_reply(views.review(await call.database.write(transact)))
