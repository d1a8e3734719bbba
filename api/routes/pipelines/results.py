"""What steps made: by run, and the latest on a file."""

from collections.abc import Iterable
from typing import cast

import orjson

from api import views
from api.http.inputs import Query
from api.http.paging import Paged, list_reply, next_cursor
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Access, Routes
from fragline import resources as r
from fragline.errors import Refusal
from fragline.outputs import Output
from store.access import scopes
from store.database.schema import StepRow
from store.files.model import check_not_deleted, get_file
from store.paging import RowPage
from store.runs import results
from store.runs.model import RunRecord, get_run_with_results

routes = Routes()


async def _run(call: AuthenticatedRequest) -> RunRecord:
    return await call.database.read(get_run_with_results, call.org_id, call.id("run"))


async def _outputs_reply(
    call: AuthenticatedRequest, query: Query[Paged], step: StepRow
) -> Json[r.NamespaceOutputs]:
    page = await call.database.read(results.page_of_outputs, step.id, query.read().by_number())
    outputs: list[r.WindowOutput] = [
        {"window": results.window_of(row), "output": cast(Output, orjson.Fragment(row.output_json))}
        for row in page.rows
    ]
    return json_reply(
        {**views.namespace(step), "outputs": outputs, "next_cursor": next_cursor(page)}
    )


@routes.on(
    "GET", "/pipeline-runs/{run_id}/outputs/{namespace}", access=Access.DEVICE, needs="search"
)
async def get_pipeline_run_outputs(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.NamespaceOutputs]:
    """In window order, as far as they have succeeded. A page ends early at 8 MiB."""
    step = results.step_writing((await _run(call)).steps, call.request.match_info["namespace"])
    return await _outputs_reply(call, query, step)


@routes.on(
    "GET", "/pipeline-runs/{run_id}/windows/{step_key}", access=Access.DEVICE, needs="search"
)
async def list_pipeline_run_windows(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.Page[r.WindowState]]:
    """In window order, skipped and failed ones too."""
    steps = {step.key: step for step in (await _run(call)).steps}
    step = steps.get(call.request.match_info["step_key"])
    if step is None:
        raise Refusal("step_not_found", f"The run has no such step. It has: {', '.join(steps)}.")
    page = await call.database.read(results.page_of_windows, step.id, query.read().by_number())
    return list_reply(map(views.window_state, page.rows), page)


@routes.on("GET", "/pipeline-runs/{run_id}/frames/{namespace}", needs="search")
async def list_pipeline_run_frames(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.Page[r.Frame]]:
    """In time order. Each `url` works for an hour, with no key."""
    run, steps = await _run(call)
    step = results.step_writing(steps, call.request.match_info["namespace"])
    page = await call.database.read(results.page_of_frames, step.id, query.read().by_number())
    base = f"{call.api_url}/files/{run.file_id}/pipeline-frames/{step.id}"
    token, _ = call.media_token(run.file_id, scopes.FRAMES)
    frames: Iterable[r.Frame] = (
        {"t_ms": row.t_ms, "pts_ms": row.pts_ms, "url": f"{base}/{row.t_ms}?media_token={token}"}
        for row in page.rows
    )
    return list_reply(frames, page)


async def _latest_writers(call: AuthenticatedRequest) -> dict[str, StepRow]:
    file = await call.database.read(get_file, call.org_id, call.id("file"))
    return await call.database.read(results.latest_writers, check_not_deleted(file).id)


@routes.on("GET", "/files/{file_id}/pipeline-metadata", needs="search")
async def list_file_pipeline_metadata(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.Page[r.FileNamespace]]:
    """The namespaces that runs have written, by name."""
    limit, after, _ = query.read().by_text()
    rest = [step for name, step in (await _latest_writers(call)).items() if name > str(after or "")]
    page = RowPage(rest[:limit], rest[limit - 1].namespace if rest[limit:] else None)
    return list_reply(map(views.namespace, page.rows), page)


@routes.on("GET", "/files/{file_id}/pipeline-metadata/{namespace}", needs="search")
async def get_file_pipeline_metadata(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.NamespaceOutputs]:
    """The outputs of the latest step that wrote the namespace."""
    step = (await _latest_writers(call)).get(call.request.match_info["namespace"])
    if step is None:
        raise Refusal("namespace_not_found", "No step has written this namespace on the file.")
    return await _outputs_reply(call, query, step)
