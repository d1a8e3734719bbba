"""Listing and deciding reviews."""

import asyncio
from typing import Annotated

from pydantic import AfterValidator, Field

from api import views
from api.http.inputs import OptionalBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from fragline import resources as r
from fragline.errors import Refusal
from fragline.outputs import Annotations, Kind, timing_issues
from fragline.resources import ReviewStatus
from fragline.validation import StrictModel, Uuid, without_nul
from scheduler.control.reviews import Decision, decide_and_advance
from stepruntime.steps.redact_render.review_renders import renders_after
from store.access import sight
from store.database import schema
from store.runs import reviews

routes = Routes()

MAX_APPROVAL_BYTES = 16 << 20


class _Listing(Paged):
    status: ReviewStatus | None = None
    run_id: Uuid | None = None


class _MetadataPatch(StrictModel):
    annotations: Annotations = Field(default=[])
    reviewed_kinds: list[Kind] = Field(default=[], max_length=1000)


class _Approval(StrictModel):
    metadata_patch: _MetadataPatch | None = None


class _Rejection(StrictModel):
    reason: Annotated[str, Field(max_length=2000), AfterValidator(without_nul)] | None = None


@routes.on("GET", "/pipeline-reviews", needs="list_reviews")
async def list_pipeline_reviews(
    call: AuthenticatedRequest, query: Query[_Listing]
) -> Json[r.Page[r.PipelineReview]]:
    asked = query.read()
    filters = asked.model_dump(exclude=set(Paged.model_fields), exclude_none=True)
    seen = await call.seen(asked.by_text(), sight.about_files, schema.reviews.c.file_id)
    page = await call.database.read(reviews.list_reviews, call.org_id, seen, filters)
    return list_reply(map(views.review, page.rows), page)


@routes.on("GET", "/pipeline-reviews/{review_id}", needs="list_reviews")
async def get_pipeline_review(call: AuthenticatedRequest) -> Json[r.PipelineReview]:
    row = await call.database.read(reviews.get_review, call.org_id, call.id("review"))
    return json_reply(views.review(row))


@routes.on("GET", "/pipeline-reviews/{review_id}/renders", needs="list_reviews")
async def get_pipeline_review_renders(call: AuthenticatedRequest) -> Json[r.ReviewRenders]:
    """What each render after the review hides: its kinds, its zones, and the unchecked spans."""
    review = await call.database.read(reviews.get_review, call.org_id, call.id("review"))
    return json_reply({"renders": await call.database.read(renders_after, review)})


@routes.on("POST", "/pipeline-reviews/{review_id}/approve", needs="review")
async def approve_pipeline_review(
    call: AuthenticatedRequest, body: OptionalBody[_Approval]
) -> Json[r.PipelineReview]:
    """For later steps, the patch replaces each kind that it holds or lists. At most 16 MiB."""
    await call.database.read(reviews.get_review, call.org_id, call.id("review"))
    raw = await body.unchecked(MAX_APPROVAL_BYTES)
    decision = await asyncio.to_thread(lambda: _approval(body.checked(raw), call.key.name))
    return await _decided(call, decision)


@routes.on("POST", "/pipeline-reviews/{review_id}/reject", needs="review")
async def reject_pipeline_review(
    call: AuthenticatedRequest, body: OptionalBody[_Rejection]
) -> Json[r.PipelineReview]:
    reason = (await body.read()).reason
    return await _decided(call, Decision("rejected", call.key.name, reason))


def _approval(given: _Approval, decided_by: str) -> Decision:
    patch = given.metadata_patch or _MetadataPatch()
    if issues := timing_issues(patch.annotations, ("metadata_patch", "annotations"), None):
        raise Refusal("invalid_request", issues=issues)
    annotations = [each.model_dump(exclude_none=True) for each in patch.annotations]
    return Decision("approved", decided_by, None, annotations, patch.reviewed_kinds)


async def _decided(call: AuthenticatedRequest, decision: Decision) -> Json[r.PipelineReview]:
    asked = (call.org_id, call.id("review"), decision, call.actor)
    retry_base_ms = call.services.settings.retry_base_ms
    return json_reply(
        views.review(await call.database.write(decide_and_advance, *asked, retry_base_ms))
    )
