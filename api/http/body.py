"""Reads a request's body to its last byte, from a sender that may be slow, or already gone."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from contextlib import nullcontext
from typing import Any

import orjson
from aiohttp import HttpVersion11, StreamReader, web
from aiohttp.http import HttpProcessingError

from api.http.request_log import route_name
from fragline.errors import Refusal
from store.monitoring.metrics import RECEIVED_BYTES

MAX_JSON_BYTES = 1 << 20
# A sender must bring this many bytes in each such wait, or it could hold its place for ever.
BODY_IDLE_S = 120.0
LEAST_BYTES = 1024

_CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
# In place of asyncio's 256 KiB. With `Spool.hashers`, this lets 10% more large fragments in.
_LARGE_READ_BYTES = 1 << 20


async def put_off_continue(_: web.Request) -> None:
    """aiohttp would ask for the body before the route could refuse it. `chunks_of` asks instead."""


def waits_to_continue(request: web.Request) -> bool:
    is_expecting = request.headers.get("Expect", "").lower() == "100-continue"
    return is_expecting and request.version == HttpVersion11 and not request.content.total_bytes


async def chunks_of(request: web.Request, tick_s: float | None = None) -> AsyncIterator[bytes]:
    """Yield a request's body. With `tick_s`, each silence of that length gives an empty chunk."""
    content, loop = request.content, asyncio.get_running_loop()
    if request.transport and not content.at_eof() and waits_to_continue(request):
        request.transport.write(_CONTINUE)
    if request.transport and (request.content_length or 0) >= _LARGE_READ_BYTES:
        request.transport.max_size = _LARGE_READ_BYTES  # type: ignore[attr-defined]
    waited_s, byte_count, received = 0.0, 0, RECEIVED_BYTES.labels(route_name(request))
    while not content.at_eof():
        if waited_s >= BODY_IDLE_S:
            raise Refusal("request_timeout")
        started_s, wait_s = loop.time(), min(tick_s or BODY_IDLE_S, BODY_IDLE_S - waited_s)
        try:
            async with nullcontext() if content.is_eof() else asyncio.timeout(wait_s):
                chunk: bytes | None = (await content.readchunk())[0] or None
        except TimeoutError:
            chunk = b"" if tick_s else None
        except (ConnectionError, RuntimeError, HttpProcessingError, web.RequestPayloadError):
            if rest := _left_behind(content):
                received.inc(len(rest))
                yield rest
            if content.is_eof():
                return
            raise Refusal("bad_request", "The body was cut off. Send it again.") from None
        waited_s, byte_count = waited_s + loop.time() - started_s, byte_count + len(chunk or b"")
        if byte_count >= LEAST_BYTES:
            waited_s, byte_count = 0.0, 0
        if chunk is not None:
            received.inc(len(chunk))
            yield chunk


def _left_behind(content: StreamReader) -> bytes:
    # Once the sender has closed, aiohttp raises instead of giving what it has already received.
    # ffmpeg always closes first, without reading the answer.
    return content._read_nowait(-1)


async def read_json(
    request: web.Request, limit_bytes: int = MAX_JSON_BYTES, if_empty: bytes = b""
) -> Any:
    too_large = Refusal("too_large", f"This JSON body has at most {limit_bytes >> 20} MiB.")
    if (request.content_length or 0) > limit_bytes:
        raise too_large
    body = bytearray()
    async for chunk in chunks_of(request):
        body += chunk
        if len(body) > limit_bytes:
            raise too_large
    try:
        return orjson.loads(body.removeprefix(codecs.BOM_UTF8) or if_empty)
    except orjson.JSONDecodeError as error:
        if error.msg.startswith("Not enough memory"):  # it reserves 12 times the body's size
            raise Refusal("unavailable", "The server is short of memory. Try again.") from None
        place = f"line {error.lineno}, column {error.colno}"
        raise Refusal("invalid_json", f"The body is not JSON: {error.msg} at {place}.") from None
