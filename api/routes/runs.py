"""Creating, finding, cancelling and retrying runs."""

from typing import Annotated

from aiohttp import web
from pydantic import Field

from api import views
from api.call import FOR_UPLOADERS, Access, Call, Routes
from api.paging import Paged, list_reply
from api.replies import created_reply, json_reply
from fragline.resources import RunStatus
from fragline.validation import MAX_SAFE_INTEGER, Integer, Label, StrictModel, Uuid
from scheduler import control
from store import access, runs

routes = Routes()


class _NewRun(StrictModel):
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


@routes.on("POST", "/pipeline-runs", FOR_UPLOADERS, Access.DEVICE)
async def create_run(call: Call) -> web.Response:
    request = runs.RunRequest(**(await call.body(_NewRun)).model_dump())
    if device := access.device_of(call.key):
        await call.database.read(access.permitted_pipeline, call.key, request.pipeline_id)
        await call.database.read(access.check_file, call.key, request.file_id)
    run, is_new = await call.database.write(
        runs.create_run, call.org_id, request, call.idempotency_key(), device
    )
    return created_reply(views.run(run), is_new)


@routes.on("GET", "/pipeline-runs", access=Access.DEVICE)
async def list_runs(call: Call) -> web.Response:
    query = call.query(_Listing)
    filters = query.model_dump(exclude=set(Paged.model_fields), exclude_none=True)
    found, page = await call.database.read(
        runs.list_runs, call.org_id, query.by_text(), filters, access.device_of(call.key)
    )
    return list_reply(map(views.run, found), page)


@routes.on("GET", "/pipeline-runs/{run_id}", FOR_UPLOADERS, Access.DEVICE)
async def get_run(call: Call) -> web.Response:
    run = await call.database.read(runs.get_run, call.org_id, call.id("run"))
    return json_reply(views.run(run))


@routes.on("POST", "/pipeline-runs/{run_id}/cancel")
async def cancel_run(call: Call) -> web.Response:
    run = await call.database.write(control.cancel_run, call.org_id, call.id("run"))
    return json_reply(views.run(run))


@routes.on("POST", "/pipeline-runs/{run_id}/retry")
async def retry_run(call: Call) -> web.Response:
    run = await call.database.write(control.retry_run, call.org_id, call.id("run"))
    return json_reply(views.run(run))
