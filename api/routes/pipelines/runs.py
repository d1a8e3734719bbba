"""Creating, finding, cancelling and retrying runs."""

from typing import Annotated

from pydantic import Field

from api import views
from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, IDEMPOTENCY_KEY, Access, Routes
from fragline import resources as r
from fragline.resources import RunStatus
from fragline.validation import MAX_SAFE_INTEGER, Integer, Label, StrictModel, Uuid
from scheduler.control import retry
from scheduler.control.cancel import cancel_run
from store.access import devices, sight
from store.runs.model import RunRequest, create_run, get_run, list_runs

routes = Routes()


class _NewPipelineRun(StrictModel):
    pipeline_id: Uuid
    version: Annotated[Integer, Field(ge=1, le=MAX_SAFE_INTEGER)] | None = None
    file_id: Uuid
    external_id: Label | None = None


class _Listing(Paged):
    status: RunStatus | None = None
    pipeline_id: Uuid | None = None
    file_id: Uuid | None = None
    batch_id: Uuid | None = None
    external_id: Label | None = None


@routes.on(
    "POST",
    "/pipeline-runs",
    FOR_UPLOADERS,
    Access.DEVICE,
    statuses=(201, 200),
    headers=[IDEMPOTENCY_KEY],
)
async def create_pipeline_run(
    call: AuthenticatedRequest, body: JsonBody[_NewPipelineRun]
) -> Json[r.PipelineRun]:
    """Before, during or after the file's upload."""
    request = RunRequest(**(await body.read()).model_dump())
    if device := devices.device_of(call.key):
        await call.database.read(devices.permitted_pipeline, call.key, request.pipeline_id)
    await call.check_sees_file(request.file_id)
    run, is_new = await call.database.write(
        create_run, call.org_id, request, call.idempotency_key(), device
    )
    return created_reply(views.run(run), is_new)


@routes.on("GET", "/pipeline-runs", access=Access.DEVICE, needs="search")
async def list_pipeline_runs(
    call: AuthenticatedRequest, query: Query[_Listing]
) -> Json[r.Page[r.PipelineRun]]:
    asked = query.read()
    filters = asked.model_dump(exclude=set(Paged.model_fields), exclude_none=True)
    seen = await call.seen(asked.by_text(), sight.of_files)
    found, page = await call.database.read(list_runs, call.org_id, seen, filters)
    return list_reply(map(views.run, found), page)


@routes.on("GET", "/pipeline-runs/{run_id}", FOR_UPLOADERS, Access.DEVICE, needs="search")
async def get_pipeline_run(call: AuthenticatedRequest) -> Json[r.PipelineRun]:
    run = await call.database.read(get_run, call.org_id, call.id("run"))
    return json_reply(views.run(run))


@routes.on("POST", "/pipeline-runs/{run_id}/cancel", needs="change")
async def cancel_pipeline_run(call: AuthenticatedRequest) -> Json[r.PipelineRun]:
    """Stops work in hand. 409 `run_not_cancellable` if the run ended in another way."""
    run = await call.database.write(cancel_run, call.org_id, call.id("run"))
    return json_reply(views.run(run))


@routes.on("POST", "/pipeline-runs/{run_id}/retry", needs="change")
async def retry_pipeline_run(call: AuthenticatedRequest) -> Json[r.PipelineRun]:
    """For a failed or cancelled run. What succeeded is kept."""
    run = await call.database.write(retry.retry_run, call.org_id, call.id("run"))
    return json_reply(views.run(run))
