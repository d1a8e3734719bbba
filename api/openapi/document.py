"""The OpenAPI 3.1 document, made from the route table."""

import inspect
import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pydantic.alias_generators import to_camel

from api.http.auth import SESSION_COOKIE
from api.http.inputs import JsonBody, Query
from api.http.routing import API_PREFIX, Access, Header, Route
from api.openapi.reply_schemas import ReplyBook
from fragline import resources
from fragline.definitions.schema_book import Schema
from fragline.outputs import _Output
from store.access.keys import KEY_ID_PATTERN

_Json = dict[str, Any]

_ABOUT = """Streaming ingest and windowing for video: results arrive while it is still uploading.

Times of day are UTC, and fields that end in `_ms` are media time. A release may add fields to a \
reply. An id of another organization is a 404."""

_BEARER = {"type": "http", "scheme": "bearer"}
_SECURITY_SCHEMES = {
    "key": _BEARER
    | {"description": "A key, `ef_...`. One of the scope `ingest` opens few routes."},
    "keyAsPassword": {"type": "http", "scheme": "basic", "description": "For cameras."},
    "session": {
        "type": "apiKey",
        "in": "cookie",
        "name": SESSION_COOKIE,
        "description": "All but GET and HEAD also need `X-Requested-With: Fragline`.",
    },
    "uploadToken": _BEARER | {"description": "Uploads one file, for a day."},
    "mediaToken": _BEARER | {"description": "Reads some of one file's media, for an hour."},
    "mediaTokenInQuery": {"type": "apiKey", "in": "query", "name": "media_token"},
}
_SCHEMES_OF = {
    Access.KEY: ("key", "session"),
    Access.DEVICE: ("key", "session"),
    Access.CAMERA: ("key", "session", "keyAsPassword"),
    Access.MEDIA_TOKEN: ("key", "session", "mediaToken", "mediaTokenInQuery"),
    Access.SESSION: ("session",),
    Access.OPEN: (),
}
_REFUSALS = {
    "400": ("Unreadable", "In plain text if the HTTP is malformed, or has a line over 16 KiB."),
    "401": ("Unauthorized", "The key, token or session is missing, wrong or has ended."),
    "403": ("Forbidden", "The key, token or session does not open this."),
    "404": ("NotFound", "Something that the request names does not exist."),
    "422": ("Invalid", "The request is not valid. `issues` says where, if it is JSON or a query."),
    "429": ("OverLimit", "A limit on requests, open uploads or stored bytes. See `Retry-After`."),
    "4XX": ("Refused", "`error` says why."),
    "5XX": ("Failed", "After a 503, try again as `Retry-After` says."),
}
_NUMBERS_IN_PATHS = ("index", "version", "track", "t_ms", "time")
_SIGNATURE = [
    Header("webhook-id", "The same for each repeat of one message.", is_required=True),
    Header("webhook-timestamp", "Seconds since 1970.", is_required=True),
    Header("webhook-signature", "As Standard Webhooks defines it.", is_required=True),
]


def openapi_document(routes: Iterable[Route], api_url: str = API_PREFIX) -> _Json:
    book, paths = ReplyBook(), dict[str, _Json]()
    for route in routes:
        if not route.path.endswith("/"):  # which is another spelling of the one without
            path = re.sub(r"\{(\w+):.*?\}", r"{\1}", route.path.removeprefix(API_PREFIX))
            paths.setdefault(path, {})[route.method.lower()] = _operation(book, route, path)
    refusals, webhooks = _shared_refusals(book), _webhooks(book)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Fragline",
            "version": version("fragline"),
            "description": _ABOUT,
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "servers": [{"url": api_url}],
        "paths": paths,
        "webhooks": webhooks,
        "components": {
            "schemas": dict(sorted(book.named.items())),
            "responses": refusals,
            "securitySchemes": _SECURITY_SCHEMES,
        },
    }


def _operation(book: ReplyBook, route: Route, path: str) -> _Json:
    schemes = _SCHEMES_OF[route.access] + ("uploadToken",) * route.takes_upload_token
    operation: _Json = {
        "operationId": to_camel(route.name),
        "summary": route.name.replace("_", " ").capitalize(),
        "description": inspect.getdoc(route.handler),
        "tags": [route.handler.__module__.rpartition(".")[2].replace("_", " ")],
        "security": [{name: []} for name in schemes],
        "x-permission": route.needs if "key" in schemes else None,
        "parameters": [*_parameters(book, route, path)] or None,
        "requestBody": _request_body(book, route),
        "responses": _successes(book, route) | _refusals(route),
    }
    return {name: value for name, value in operation.items() if value is not None}


def _parameters(book: ReplyBook, route: Route, path: str) -> Iterator[_Json]:
    for name in re.findall(r"\{(\w+)\}", path):
        yield {"name": name, "in": "path", "required": True, "schema": _in_path(name)}
    for kind, model in route.inputs.values():
        query = book.inline(model) if kind is Query else {}
        for name, schema in query.get("properties", {}).items():
            is_required = name in query.get("required", ())
            yield {"name": name, "in": "query", "required": is_required, **_in_query(schema)}
    yield from map(_header_parameter, route.headers)


def _in_path(name: str) -> Schema:
    if name == "key_id":
        return {"type": "string", "pattern": f"^{KEY_ID_PATTERN}$"}
    if name.endswith("_id"):
        return {"type": "string", "format": "uuid"}
    return {"type": "integer", "minimum": 0} if name in _NUMBERS_IN_PATHS else {"type": "string"}


def _in_query(schema: Schema) -> _Json:
    # A query has no null.
    told = {"description": schema.pop("description")} if "description" in schema else {}
    if schema.get("anyOf", [])[1:] == [{"type": "null"}]:
        schema = schema.pop("anyOf")[0] | schema
    return {**told, "schema": schema}


def _header(header: Header) -> _Json:
    told = {"description": header.description, "required": header.is_required}
    return {**told, "schema": dict(header.schema)}


def _header_parameter(header: Header) -> _Json:
    return {"name": header.name, "in": "header", **_header(header)}


def _request_body(book: ReplyBook, route: Route) -> _Json | None:
    for kind, model in route.inputs.values():
        if issubclass(kind, JsonBody):
            return {"required": not kind.if_empty, **_content(book, {"application/json": model})}
    return {"required": True, **_content(book, {route.takes: bytes})} if route.takes else None


def _content(book: ReplyBook, types: Any) -> _Json:
    content = {name: {"schema": _schema_of(book, name, hint)} for name, hint in types.items()}
    return {"content": content} if content else {}


def _schema_of(book: ReplyBook, media_type: str, hint: object) -> Schema:
    if hint is bytes:
        return {"type": "string", "format": "binary"}
    if media_type != "text/event-stream":
        return book.of(hint)
    text = {"type": "string"}
    data = text | {"contentMediaType": "application/json", "contentSchema": book.of(hint)}
    fields = {"event": text, "id": text, "data": data}
    return {"description": "Each event.", "type": "object", "properties": fields}


def _successes(book: ReplyBook, route: Route) -> _Json:
    headers = {each.name: _header(each) for each in route.reply_headers}
    return {
        str(status): {
            "description": HTTPStatus(status).phrase,
            **({"headers": headers} if headers else {}),
            **_content(book, {} if status in (204, 304) else route.gives or {}),
        }
        for status in sorted(route.statuses)
    }


def _shared_refusals(book: ReplyBook) -> _Json:
    as_json = {"application/json": resources.ErrorReply}
    types = {"400": as_json | {"text/plain": str}}  # aiohttp's own, before any route is known
    return {
        name: {"description": why, **_content(book, types.get(status, as_json))}
        for status, (name, why) in _REFUSALS.items()
    }


def _refusals(route: Route) -> _Json:
    applies = {
        "401": route.access is not Access.OPEN,
        "403": route.access is not Access.OPEN,
        "429": route.access is not Access.OPEN,
        "404": "{" in route.path,
        "422": bool(route.inputs or route.takes),
    }
    # The answer to a HEAD has no body.
    return {
        status: {"description": why}
        if route.method == "HEAD"
        else {"$ref": f"#/components/responses/{name}"}
        for status, (name, why) in _REFUSALS.items()
        if applies.get(status, True)
    }


def _webhooks(book: ReplyBook) -> _Json:
    """Describe the requests that Fragline sends."""

    def post(name: str, summary: str, body: object, responses: _Json) -> _Json:
        operation = {
            "operationId": name,
            "summary": summary,
            "security": [],
            "parameters": [*map(_header_parameter, _SIGNATURE)],
            "requestBody": {"required": True, **_content(book, {"application/json": body})},
            "responses": responses,
        }
        return {name: {"post": operation}}

    returned = book.inline(_Output)
    returned["properties"]["state"] = {"description": "Of an ordered step: up to 256 KiB."}
    given = book.add("NewOutput", returned)
    output = {"content": {"application/json": {"schema": given}}}
    answers = {
        "200": {"description": "The step's output.", **output},
        "202": {"description": "The result will be posted to `callback.url`."},
    }
    taken = {"2XX": {"description": "Anything else is tried again, for a day."}}
    book.of(resources.WebhookEvent)
    return {
        **post("endpointRequest", "Work for an endpoint", resources.EndpointRequest, answers),
        **post("runWebhook", "News of a run, step, window or review", resources.RunWebhook, taken),
        **post("batchWebhook", "News of a batch", resources.BatchWebhook, taken),
        **post("fileWebhook", "News of a file", resources.FileWebhook, taken),
        **post("clipWebhook", "News of a clip", resources.ClipWebhook, taken),
        **post("streamWebhook", "News of a stream", resources.StreamWebhook, taken),
        **post("findingWebhook", "An alert", resources.FindingWebhook, taken),
    }
