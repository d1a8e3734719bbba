"""Pipelines and their versions."""

import asyncio
from typing import Annotated, Any, TypedDict

from pydantic import Field

from api import views
from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, Access, Routes
from fragline import resources as r
from fragline.definitions import Definition, parse_definition
from fragline.definitions.parse import endpoints_named
from fragline.definitions.schema_book import described_as
from fragline.errors import Issue, Refusal
from fragline.validation import MAX_SAFE_INTEGER, Integer, Label, Name, StrictModel, issue
from store.access import devices
from store.paging import RowPage
from store.runs import pipelines
from store.runs.endpoints import find_endpoint

routes = Routes()


class _Defined(StrictModel):
    definition: Annotated[Any, described_as("Definition")]  # which has a parser of its own


class _NewPipelineVersion(_Defined):
    promote: bool = True


class _NewPipeline(_Defined):
    name: Name


class _Promotion(StrictModel):
    version: Annotated[Integer, Field(ge=1, le=MAX_SAFE_INTEGER)]
    stream: Name | None = Field(default=None, description="A pattern. By default, all streams.")


class DefinitionCheck(TypedDict):
    issues: list[Issue]


class _Listing(Paged):
    include_archived: bool = False
    name: Label | None = None


async def _parsed(call: AuthenticatedRequest, raw: object) -> Definition:
    """Parse a definition, and report what is wrong with its endpoints along with all else."""
    named = endpoints_named(raw)
    found = await call.database.read(
        lambda reader: {name: find_endpoint(reader, call.org_id, name) for name in named.values()}
    )
    issues = [
        issue(path, "endpoint_archived", "The endpoint is archived.")
        if endpoint
        else issue(path, "endpoint_not_found", "No endpoint has this id or name.")
        for path, name in named.items()
        if not (endpoint := found[name]) or endpoint.archived_at_ms is not None
    ]
    try:
        definition = await asyncio.to_thread(parse_definition, raw)
    except Refusal as refusal:
        raise Refusal(refusal.code, issues=refusal.issues + issues) from None
    if issues:
        raise Refusal("invalid_definition", issues=issues)
    return definition


@routes.on("POST", "/definitions/check")
async def check_definition(
    call: AuthenticatedRequest, body: JsonBody[_NewPipelineVersion]
) -> Json[DefinitionCheck]:
    """All that would keep it from being saved. Nothing is stored."""
    given = await body.read()
    try:
        await _parsed(call, given.definition)
    except Refusal as refusal:
        return json_reply({"issues": refusal.issues})
    return json_reply({"issues": []})


@routes.on("POST", "/pipelines", statuses=(201,))
async def create_pipeline(
    call: AuthenticatedRequest, body: JsonBody[_NewPipeline]
) -> Json[r.Pipeline]:
    """The definition becomes version 1."""
    given = await body.read()
    definition = await _parsed(call, given.definition)
    row = await call.database.write(pipelines.create_pipeline, call.org_id, given.name, definition)
    return created_reply(views.pipeline(row))


@routes.on("GET", "/pipelines", FOR_UPLOADERS, Access.DEVICE, needs="search")
async def list_pipelines(
    call: AuthenticatedRequest, query: Query[_Listing]
) -> Json[r.Page[r.Pipeline]]:
    """An `ingest` key must give `name`, which may then be an id."""
    asked = query.read()
    if devices.device_of(call.key):
        if asked.name is None:
            raise Refusal("forbidden", "An 'ingest' key only looks up one pipeline, by its 'name'.")
        found = await call.database.read(devices.permitted_pipeline, call.key, asked.name)
        return list_reply([views.pipeline(found)], RowPage([], None))
    page = await call.database.read(
        pipelines.list_pipelines, call.org_id, asked.by_text(), asked.include_archived, asked.name
    )
    return list_reply(map(views.pipeline, page.rows), page)


@routes.on("GET", "/pipelines/{pipeline_id}", FOR_UPLOADERS, needs="search")
async def get_pipeline(call: AuthenticatedRequest) -> Json[r.Pipeline]:
    row = await call.database.read(pipelines.get_pipeline, call.org_id, call.id("pipeline"))
    return json_reply(views.pipeline(row))


@routes.on("POST", "/pipelines/{pipeline_id}/archive")
async def archive_pipeline(call: AuthenticatedRequest) -> Json[r.Pipeline]:
    """It takes no more versions or runs, and its name is free again."""
    row = await call.database.write(pipelines.archive_pipeline, call.org_id, call.id("pipeline"))
    return json_reply(views.pipeline(row))


@routes.on("POST", "/pipelines/{pipeline_id}/versions", statuses=(201, 200))
async def create_pipeline_version(
    call: AuthenticatedRequest, body: JsonBody[_NewPipelineVersion]
) -> Json[r.PipelineVersion]:
    """A new one is promoted for all, unless `promote` is false. A known one comes with 200."""
    pipeline_id = call.id("pipeline")
    await call.database.read(pipelines.get_active_pipeline, call.org_id, pipeline_id)
    given = await body.read()
    definition = await _parsed(call, given.definition)
    row, is_new = await call.database.write(
        pipelines.create_version, call.org_id, pipeline_id, definition, given.promote
    )
    return created_reply(views.version(row), is_new)


@routes.on("POST", "/pipelines/{pipeline_id}/promote")
async def promote_pipeline_version(
    call: AuthenticatedRequest, body: JsonBody[_Promotion]
) -> Json[r.Pipeline]:
    """From now on, runs that name no version use this one. For all streams, it ends rollouts."""
    pipeline_id, given = call.id("pipeline"), await body.read()
    asked = (call.org_id, pipeline_id, given.version, given.stream)
    return json_reply(views.pipeline(await call.database.write(pipelines.promote_version, *asked)))


@routes.on("GET", "/pipelines/{pipeline_id}/versions", needs="search")
async def list_pipeline_versions(
    call: AuthenticatedRequest, query: Query[Paged]
) -> Json[r.Page[r.PipelineVersion]]:
    page = await call.database.read(
        pipelines.list_versions, call.org_id, call.id("pipeline"), query.read().by_number()
    )
    return list_reply(map(views.version, page.rows), page)


@routes.on("GET", "/pipelines/{pipeline_id}/versions/{version}", needs="search")
async def get_pipeline_version(call: AuthenticatedRequest) -> Json[r.PipelineVersion]:
    pipeline_id = call.id("pipeline")
    number = call.number("version", Refusal("pipeline_version_not_found"))
    row = await call.database.read(pipelines.get_version, call.org_id, pipeline_id, number)
    return json_reply(views.version(row))
