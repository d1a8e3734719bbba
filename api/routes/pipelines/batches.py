"""One run for each of many files."""

from typing import Annotated

from pydantic import Field

from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import IDEMPOTENCY_KEY, Routes
from api.http.times import TimeMs, check_in_order
from fragline import resources as r
from fragline.errors import IssueCode, Refusal
from fragline.validation import (
    MAX_SAFE_INTEGER,
    Integer,
    Label,
    Name,
    StrictModel,
    Uuid,
    duplicates,
    issue,
)
from scheduler.control.batches import cancel_some, request_cancel
from store.runs import batches

routes = Routes()

_MAX_BODY_BYTES = 4 << 20  # 1000 external ids may each be 255 escaped characters


class _BatchEntry(StrictModel):
    file_id: Uuid
    external_id: Label | None = None


class _NewPipelineBatch(StrictModel):
    pipeline_id: Uuid
    version: Annotated[Integer, Field(ge=1, le=MAX_SAFE_INTEGER)] | None = None
    runs: Annotated[list[_BatchEntry], Field(min_length=1, max_length=1000)] | None = None
    stream: Name | None = Field(default=None, description="A pattern, in place of `runs`.")
    camera: Label | None = None
    from_ms: TimeMs | None = Field(default=None, alias="from")
    to_ms: TimeMs | None = Field(default=None, alias="to")
    alerts: bool = False
    max_in_flight: Integer = Field(default=100, ge=1, le=100_000)


@routes.on("POST", "/pipeline-batches", statuses=(201, 200), headers=[IDEMPOTENCY_KEY])
async def create_pipeline_batch(
    call: AuthenticatedRequest, body: JsonBody[_NewPipelineBatch]
) -> Json[r.PipelineBatch]:
    """One run for each file, of which `max_in_flight` are open at a time.

    The files are those of `runs`, or all recordings that fit `stream`, `camera`, `from` and `to`.
    """
    given = await body.read(limit_bytes=_MAX_BODY_BYTES)
    footage = batches.Footage(given.stream, given.camera, given.from_ms, given.to_ms)
    check_in_order("from", given.from_ms, "to", given.to_ms)
    if bool(given.runs) == any(each is not None for each in footage):
        message = "Give either 'runs', or any of 'stream', 'camera', 'from' and 'to'."
        code: IssueCode = "not_allowed" if given.runs else "required"
        raise Refusal("invalid_request", message, [issue(("runs",), code, message)])
    if repeats := list(duplicates([each.file_id for each in given.runs or ()], ("runs",))):
        for each in repeats:
            each["path"] += ".file_id"
        raise Refusal("invalid_request", issues=repeats)
    entries = [(each.file_id, each.external_id) for each in given.runs or ()]
    request = batches.BatchRequest(
        given.pipeline_id,
        given.version,
        entries,
        given.max_in_flight,
        None if entries else footage,
        given.alerts,
    )
    created = await call.database.write(
        batches.create_batch, call.org_id, request, call.idempotency_key()
    )
    return created_reply(*created)


@routes.on("GET", "/pipeline-batches")
async def list_pipeline_batches(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.Page[r.PipelineBatch]]:
    page = query.read().by_text()
    return list_reply(*await call.database.read(batches.list_batches, call.org_id, page))


@routes.on("GET", "/pipeline-batches/{batch_id}")
async def get_pipeline_batch(call: AuthenticatedRequest) -> Json[r.PipelineBatch]:
    return json_reply(await call.database.read(batches.get_batch, call.org_id, call.id("batch")))


@routes.on("POST", "/pipeline-batches/{batch_id}/cancel")
async def cancel_pipeline_batch(call: AuthenticatedRequest) -> Json[r.PipelineBatch]:
    """Cancels each of its runs that has not ended."""
    # Should this process die halfway, the scheduler cancels the rest.
    await call.database.write(request_cancel, call.org_id, call.id("batch"))
    while await call.database.write(cancel_some, call.id("batch")):
        pass
    return await get_pipeline_batch(call)
