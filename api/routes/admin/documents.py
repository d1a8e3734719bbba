"""What describes the API to programs and editors. It holds no data, so it needs no key."""

import asyncio
from functools import cache
from typing import Any

from api.http.replies import Json, json_reply
from api.http.request import Request
from api.http.routing import ALL_ROUTES, API_PREFIX, Access, Routes
from api.openapi.document import openapi_document
from fragline.definitions.schema import definition_schema

routes = Routes()

# Made when first asked for, so that no start waits for them.
_openapi_document = cache(openapi_document)
_definition_schema = cache(definition_schema)


def _for_any_page(document: dict[str, Any]) -> Json[dict[str, Any]]:
    response = json_reply(document)
    response.headers["Access-Control-Allow-Origin"] = "*"
    return response


@routes.on("GET", "/openapi.json", access=Access.OPEN)
async def get_openapi(visit: Request) -> Json[dict[str, Any]]:
    """This document."""
    api_url = (visit.services.settings.public_url or "") + API_PREFIX
    table = visit.request.app[ALL_ROUTES]
    return _for_any_page(await asyncio.to_thread(_openapi_document, table, api_url))


@routes.on("GET", "/definition.schema.json", access=Access.OPEN)
async def get_definition_schema(_: Request) -> Json[dict[str, Any]]:
    """The JSON Schema of a definition, for editors."""
    return _for_any_page(await asyncio.to_thread(_definition_schema))
