"""A file of known size, in chunks with `Content-Range`. See docs/reference/whole-files.md."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import orjson
from aiohttp import web
from pydantic import AfterValidator, Field

from api.http.inputs import JsonBody
from api.http.replies import (
    EVENT_STREAM_HEADERS,
    HEARTBEAT_S,
    Json,
    created_reply,
    json_reply,
    stream_reply,
)
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, IDEMPOTENCY_KEY, INGEST_ONLY, Access, Header, Routes
from api.routes.upload.new_files import FileFacts, shown_file
from fragline import resources as r
from fragline.errors import Refusal
from fragline.validation import MAX_SAFE_INTEGER, UUID_PATTERN, Integer, Label, issue
from ingest.byte_stream.resumable import receive_repeatable
from store.access import sight
from store.clock.times import iso_time
from store.database import present
from store.database.schema import FileRow
from store.files import byte_streams, fragments, new_files
from store.files.listing import find_by_md5
from store.files.model import check_usable, get_file, load_file

routes = Routes()

_MD5_PATTERN = rf"^([0-9a-fA-F]{{32}}|{UUID_PATTERN})$"
_CONTENT_RANGE = Header("Content-Range", "Such as `bytes 0-1023/4096`.", is_required=True)
_RANGE = re.compile(r"bytes[ =]([0-9]{1,18})-([0-9]{1,18})/([0-9]{1,18}|\*)")
_PROGRESS_EVERY_S = 0.25


def _plain_md5(text: str) -> str:
    return text.replace("-", "").lower()


class _NewFile(FileFacts):
    type: Literal["video"]
    byte_size: Annotated[Integer, Field(ge=1, le=MAX_SAFE_INTEGER)]
    md5: Annotated[str, Field(pattern=_MD5_PATTERN), AfterValidator(_plain_md5)] | None = None
    mime_type: Label | None = None  # clients send it, and the bytes tell better


@routes.on(
    "POST", "/files", FOR_UPLOADERS, Access.DEVICE, statuses=(201, 200), headers=[IDEMPOTENCY_KEY]
)
async def create_file(call: AuthenticatedRequest, body: JsonBody[_NewFile]) -> Json[r.File]:
    """A file of known size, in any format, to be sent in chunks."""
    given = await body.read()
    byte_streams.check_file_size(given.byte_size)
    new = given.new_file(call, upload_method="whole", total_bytes=given.byte_size, md5=given.md5)
    file, is_new = await call.database.write(
        new_files.create_file, call.org_id, new, call.idempotency_key()
    )
    return created_reply(await shown_file(call, file), is_new)


@routes.on("GET", "/files/md5/{md5}", FOR_UPLOADERS, Access.DEVICE)
async def find_file_by_md5(call: AuthenticatedRequest) -> Json[r.File]:
    md5 = call.request.match_info["md5"]
    if not re.fullmatch(_MD5_PATTERN, md5):
        raise Refusal("file_not_found", "No file has this MD5.")
    only = await call.database.read(sight.of_files, call.key)
    file = await call.database.read(find_by_md5, call.org_id, _plain_md5(md5), only)
    return json_reply(await shown_file(call, file))


async def _whole_file(call: AuthenticatedRequest) -> FileRow:
    file = await call.database.read_inline(get_file, call.org_id, call.id("file"))
    if file.upload_method != "whole":
        raise fragments.other_method(file)
    # The last chunk of a file that then failed may come again, and gets the same answer.
    is_repeat = file.status == "failed" and byte_streams.is_complete(file)
    return file if is_repeat else check_usable(file)


@routes.on(
    "GET",
    "/files/{file_id}/upload",
    FOR_UPLOADERS,
    Access.DEVICE,
    takes_upload_token=True,
    statuses=(200, 202),
)
async def get_file_upload(call: AuthenticatedRequest) -> Json[r.File]:
    """200 once all of it has come, and 202 before."""
    file = await call.database.read(get_file, call.org_id, call.id("file"))
    if file.status == "deleted":
        raise Refusal("file_deleted")
    has_all = byte_streams.is_complete(file) or (
        file.total_bytes is None and not byte_streams.is_open(file)
    )
    return json_reply(await shown_file(call, file), 200 if has_all else 202)


@routes.on(
    "POST",
    "/files/{file_id}/upload",
    INGEST_ONLY,
    Access.DEVICE,
    takes_upload_token=True,
    takes="application/octet-stream",
    headers=[_CONTENT_RANGE],
    statuses=(201, 202),
)
async def upload_file_chunk(call: AuthenticatedRequest) -> Json[r.File]:
    """201 once all of it has come, and 202 before. A chunk may be repeated."""
    file, services = await _whole_file(call), call.services
    span = _span_of(call.request, present(file.total_bytes))
    if span.start > file.received_bytes:
        byte_streams.check_offset(file, span.start)
    is_repeat = span.stop <= file.received_bytes
    chunks = _exactly(len(span), call.long_body(lambda _: is_repeat))
    file = await receive_repeatable(services.store, services.spool, file, span.start, chunks)
    return json_reply(await shown_file(call, file), 201 if byte_streams.is_complete(file) else 202)


def _bad_range(message: str) -> Refusal:
    return Refusal("invalid_request", issues=[issue(("Content-Range",), "invalid_value", message)])


def _span_of(request: web.Request, total_bytes: int) -> range:
    parts = _RANGE.fullmatch(request.headers.get(_CONTENT_RANGE.name, ""))
    if parts is None:
        raise _bad_range(f"It looks like 'bytes 0-{total_bytes - 1}/{total_bytes}'.")
    span = range(int(parts[1]), int(parts[2]) + 1)
    if not span or span.stop > total_bytes or parts[3] not in ("*", str(total_bytes)):
        raise _bad_range(
            f"It must lie within the file's {total_bytes} bytes, and end in that size."
        )
    if request.content_length not in (None, len(span)):
        raise _bad_range(f"It names {len(span)} bytes, and the body has {request.content_length}.")
    return span


async def _exactly(byte_count: int, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    left = byte_count
    async for chunk in chunks:
        if (left := left - len(chunk)) < 0:
            break
        yield chunk
    if left:
        raise _bad_range(f"It names {byte_count} bytes, and the body has another number.")


@routes.on(
    "GET",
    "/files/{file_id}/progress",
    FOR_UPLOADERS,
    Access.DEVICE,
    takes_upload_token=True,
    gives={"text/event-stream": dict[str, Any]},
)
async def watch_file_progress(call: AuthenticatedRequest) -> web.StreamResponse:
    """The events `progress`, `heartbeat`, `complete` and `error`."""
    await call.database.read(get_file, call.org_id, call.id("file"))
    return await stream_reply(call.request, _progress_events(call), EVENT_STREAM_HEADERS)


async def _progress_events(call: AuthenticatedRequest) -> AsyncIterator[bytes]:
    told, sent_s = -1.0, time.monotonic()
    while call.request.transport and not call.services.traffic.is_draining:
        if not await call.database.read_inline(call.is_still_allowed):
            return
        file = await call.database.read_inline(load_file, call.id("file"))
        if file.status in ("failed", "deleted"):
            gone = Refusal("file_deleted")
            yield _event("error", file.error or {"code": gone.code, "message": gone.message})
            return
        if (progress := _progress_of(file)) > told:
            yield _event("progress", {"progress": progress})
            told, sent_s = progress, time.monotonic()
        if file.status == "ready":
            yield _event("complete", {})
            return
        if time.monotonic() - sent_s >= HEARTBEAT_S:
            yield _event("heartbeat", {"timestamp": iso_time(call.database.clock())})
            sent_s = time.monotonic()
        await asyncio.sleep(_PROGRESS_EVERY_S)


def _progress_of(file: FileRow) -> float:
    """Return a file's progress: one half is the upload, and the other what follows it."""
    if file.status == "ready":
        return 1
    if byte_streams.is_open(file):
        return (
            round(float(file.received_bytes / file.total_bytes / 2), 3) if file.total_bytes else 0
        )
    return round(0.5 + 0.49 * min(1.0, float(file.converted_bytes / (file.part_bytes or 1))), 3)


def _event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), orjson.dumps(data))
