"""Pipelines and their versions."""

import asyncio
from typing import Any

from aiohttp import web

from api import views
from api.call import FOR_UPLOADERS, Access, Call, Routes
from api.paging import Paged, list_reply
from api.replies import created_reply, json_reply
from fragline.definitions import Definition, parse_definition
from fragline.definitions.parse import endpoints_named
from fragline.errors import Refusal
from fragline.validation import Label, StrictModel, issue
from stepruntime.steps import RUNNABLE
from store import access, pipelines
from store.endpoints import which_are_active
from store.paging import Page

routes = Routes()


class _NewVersion(StrictModel):
    definition: Any


class _NewPipeline(_NewVersion):
    name: Label


class _Listing(Paged):
    include_archived: bool = False
    name: Label | None = None


async def _parsed(call: Call, raw: object) -> Definition:
    """What is wrong with its endpoints is told together with all else."""
    named = endpoints_named(raw)
    is_active = await call.database.read(which_are_active, call.org_id, set(named.values()))
    issues = [
        issue(path, "endpoint_archived", "The endpoint is archived.")
        if endpoint_id in is_active
        else issue(path, "endpoint_not_found", "No endpoint has this id.")
        for path, endpoint_id in named.items()
        if not is_active.get(endpoint_id)
    ]
    try:
        definition = await asyncio.to_thread(parse_definition, raw, RUNNABLE)
    except Refusal as refusal:
        raise Refusal(refusal.code, issues=refusal.issues + issues) from None
    if issues:
        raise Refusal("invalid_definition", issues=issues)
    return definition


@routes.on("POST", "/pipelines")
async def create_pipeline(call: Call) -> web.Response:
    body = await call.body(_NewPipeline)
    definition = await _parsed(call, body.definition)
    row = await call.database.write(pipelines.create_pipeline, call.org_id, body.name, definition)
    return created_reply(views.pipeline(row))


@routes.on("GET", "/pipelines", FOR_UPLOADERS, Access.DEVICE)
async def list_pipelines(call: Call) -> web.Response:
    query = call.query(_Listing)
    if access.device_of(call.key):
        if query.name is None:
            raise Refusal("forbidden", "An 'ingest' key only looks up one pipeline, by its 'name'.")
        found = await call.database.read(access.permitted_pipeline, call.key, query.name)
        return list_reply([views.pipeline(found)], Page([], None))
    page = await call.database.read(
        pipelines.list_pipelines, call.org_id, query.by_text(), query.include_archived, query.name
    )
    return list_reply(map(views.pipeline, page.rows), page)


@routes.on("GET", "/pipelines/{pipeline_id}", FOR_UPLOADERS)
async def get_pipeline(call: Call) -> web.Response:
    row = await call.database.read(pipelines.get_pipeline, call.org_id, call.id("pipeline"))
    return json_reply(views.pipeline(row))


@routes.on("POST", "/pipelines/{pipeline_id}/archive")
async def archive_pipeline(call: Call) -> web.Response:
    row = await call.database.write(pipelines.archive_pipeline, call.org_id, call.id("pipeline"))
    return json_reply(views.pipeline(row))


@routes.on("POST", "/pipelines/{pipeline_id}/versions")
async def create_version(call: Call) -> web.Response:
    pipeline_id = call.id("pipeline")
    await call.database.read(pipelines.get_active_pipeline, call.org_id, pipeline_id)
    definition = await _parsed(call, (await call.body(_NewVersion)).definition)
    row, is_new = await call.database.write(
        pipelines.create_version, call.org_id, pipeline_id, definition
    )
    return created_reply(views.version(row), is_new)


@routes.on("GET", "/pipelines/{pipeline_id}/versions")
async def list_versions(call: Call) -> web.Response:
    page = await call.database.read(
        pipelines.list_versions, call.org_id, call.id("pipeline"), call.query(Paged).by_number()
    )
    return list_reply(map(views.version, page.rows), page)


@routes.on("GET", "/pipelines/{pipeline_id}/versions/{version}")
async def get_version(call: Call) -> web.Response:
    pipeline_id = call.id("pipeline")
    number = call.number("version", Refusal("pipeline_version_not_found"))
    row = await call.database.read(pipelines.get_version, call.org_id, pipeline_id, number)
    return json_reply(views.version(row))
