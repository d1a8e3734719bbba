"""Responses: JSON, refusals, and bodies that are streamed."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import Generic, TypeVar

import orjson
from aiohttp import web

from api.http.request_log import route_name
from fragline.errors import Refusal
from fragline.resources import ErrorReply
from store.media.tracks import Rendition
from store.monitoring.metrics import SENT_BYTES

T = TypeVar("T")

EVENT_STREAM_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
HEARTBEAT_S = 15.0

_RANGE = re.compile(r"bytes=([0-9]{0,2000})-([0-9]{0,2000})")  # `int` refuses over 4300 digits
_HAS_STARTED = web.RequestKey("has_started", bool)
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Json(web.Response, Generic[T]):
    """As a handler's return type, it holds the handler and the OpenAPI document to one type."""


def json_reply(body: T, status: int = 200) -> Json[T]:
    return Json(
        body=orjson.dumps(body), status=status, content_type="application/json", headers=_PRIVATE
    )


def created_reply(body: T, is_new: bool = True) -> Json[T]:
    return json_reply(body, 201 if is_new else 200)


def refusal_reply(refusal: Refusal) -> web.Response:
    body: ErrorReply = {"error": refusal.code, "message": refusal.message}
    if refusal.issues:
        body["issues"] = refusal.issues
    if refusal.file_ids:
        body["file_ids"] = refusal.file_ids
    response = json_reply(body, refusal.status)
    if refusal.status == 503:
        response.headers["Retry-After"] = "1"
    return response


def has_started(request: web.Request) -> bool:
    return _HAS_STARTED in request


async def stream_reply(
    request: web.Request,
    chunks: AsyncIterator[bytes],
    headers: Mapping[str, str],
    status: int = 200,
) -> web.StreamResponse:
    response = web.StreamResponse(status=status, headers={**_PRIVATE, **headers})
    if request.method == "HEAD":
        return response
    # Until the first chunk is in hand, trouble can still be told as a refusal.
    first = await anext(chunks, b"")
    request[_HAS_STARTED] = True
    await response.prepare(request)
    sent = SENT_BYTES.labels(route_name(request))
    await response.write(first)
    sent.inc(len(first))
    async for chunk in chunks:
        await response.write(chunk)
        sent.inc(len(chunk))
    await response.write_eof()
    return response


async def ranged_reply(
    request: web.Request, rendition: Rendition, content_type: str, more: Mapping[str, str] = {}
) -> web.StreamResponse:
    size, asked = rendition.size, asked_range(request.headers)
    start, end, _ = (asked or slice(None)).indices(size)
    if asked and start >= end:
        response = refusal_reply(Refusal("range_not_satisfiable"))
        response.headers["Content-Range"] = f"bytes */{size}"
        return response
    headers = {
        "Content-Type": content_type,
        "Content-Length": str(end - start),
        "Accept-Ranges": "bytes",
        **more,
    }
    if asked:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    chunks = rendition.read(start, end - start)
    return await stream_reply(request, chunks, headers, 206 if asked else 200)


def asked_range(headers: Mapping[str, str]) -> slice | None:
    """Return the range that a request asks for."""
    # HTTP lets a server answer with the whole, which is done for all but one plain range.
    parts = _RANGE.fullmatch(headers.get("Range", ""))
    if parts is None or "If-Range" in headers:
        return None
    first, last = (int(each) if each else None for each in parts.groups())
    if last is None:
        return None if first is None else slice(first, None)
    if first is None:
        return slice(-last, None) if last else slice(0)
    return slice(first, last + 1) if first <= last else None
