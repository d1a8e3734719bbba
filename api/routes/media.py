"""A file's media and frames, as far as they have arrived, and tokens that open them."""

import re
from collections.abc import AsyncIterator
from functools import partial

import orjson
from aiohttp import web
from pydantic import BaseModel, Field, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError

from api.call import Access, Call, Routes
from api.replies import json_reply, ranged_reply, stream_reply
from fragline.errors import Refusal
from fragline.validation import MAX_SAFE_INTEGER, UUID_PATTERN, StrictModel, issue
from store.clip import clip
from store.content import content
from store.database import Record
from store.files import get_file
from store.renditions import Rendition, TrackStream
from store.results import get_frame
from store.times import iso_time

routes = Routes()
_get = partial(routes.on, "GET", access=Access.MEDIA_TOKEN)

_FILE_IN_URL = re.compile(rf"[^?#]*/files/({UUID_PATTERN})(?:[/?#]|$)")
_INDEX_CHUNK_BYTES = 64 << 10


class _Span(BaseModel):
    start_ms: int = Field(default=0, ge=0, lt=MAX_SAFE_INTEGER)
    end_ms: int = Field(default=MAX_SAFE_INTEGER, le=MAX_SAFE_INTEGER)

    @field_validator("end_ms")
    @classmethod
    def _after_the_start(cls, end_ms: int, info: ValidationInfo) -> int:
        if end_ms <= info.data.get("start_ms", 0):
            raise PydanticCustomError("out_of_range", "end_ms must be after start_ms")
        return end_ms


class _TokenRequest(StrictModel):
    url: str = Field(max_length=8192)


async def _file_with_media(call: Call) -> Record:
    file = await call.database.read(get_file, call.org_id, call.id("file"))
    if file.init_key is None:
        raise _no_media(file)
    return file


def _no_media(file: Record) -> Refusal:
    message = "The file was deleted." if file.status == "deleted" else "No media has arrived yet."
    return Refusal("media_not_found", message)


def _mp4_type(file: Record, track_id: int | None = None) -> str:
    kinds = {track["type"] for track in file.tracks if track_id in (None, track["track_id"])}
    return next((f"{kind}/mp4" for kind in ("video", "audio") if kind in kinds), "application/mp4")


@_get("/files/{file_id}/content")
async def get_content(call: Call) -> web.StreamResponse:
    file = await call.database.read(get_file, call.org_id, call.id("file"))
    uploaded = content(call.services.store.media, file)
    if file.status == "deleted" or not uploaded.size:
        raise _no_media(file)
    media_type = "application/octet-stream" if file.is_foreign else _mp4_type(file)
    return await ranged_reply(call.request, uploaded, media_type)


@_get("/files/{file_id}/tracks/{track}")
async def get_track(call: Call) -> web.StreamResponse:
    file, media = await _file_with_media(call), call.services.store.media
    track_id = call.number("track", Refusal("track_not_found"))
    stream = TrackStream(media, file, await media.movie(file), track_id)
    return await ranged_reply(call.request, stream.rendition(), _mp4_type(file, track_id))


@_get("/files/{file_id}/index")
async def get_index(call: Call) -> web.StreamResponse:
    file, media = await _file_with_media(call), call.services.store.media
    movie = await media.movie(file)
    streams = {track_id: TrackStream(media, file, movie, track_id) for track_id in movie.tracks}
    return await stream_reply(call.request, _index(streams), {"Content-Type": "application/json"})


async def _index(streams: dict[int, TrackStream]) -> AsyncIterator[bytes]:
    """Written as it is read, since a long recording has too many segments to hold."""
    text = bytearray(b"{")
    for position, (track_id, stream) in enumerate(streams.items()):
        summary = orjson.dumps(stream.summary()).removesuffix(b"}")
        text += b'%s"%d":%s,"segments":[' % (b"," if position else b"", track_id, summary)
        separator = b""
        async for segment in stream.index():
            text += separator + orjson.dumps(segment)
            separator = b","
            if len(text) >= _INDEX_CHUNK_BYTES:
                yield bytes(text)
                text.clear()
        text += b"]}"
    yield bytes(text + b"}")


@_get("/files/{file_id}/clip")
async def get_clip(call: Call) -> web.StreamResponse:
    file, span = await _file_with_media(call), call.query(_Span)
    cut = await clip(call.services.store.media, file, (span.start_ms, span.end_ms))
    return await ranged_reply(call.request, cut, _mp4_type(file))


@_get("/files/{file_id}/pipeline-frames/{frame_id}/{t_ms}")
async def get_jpeg(call: Call) -> web.StreamResponse:
    file, t_ms = await _file_with_media(call), call.number("t_ms", Refusal("frame_not_found"))
    frame = await call.database.read(get_frame, file.id, call.id("frame"), t_ms)

    async def read(offset: int, size: int) -> AsyncIterator[bytes]:
        yield await call.services.store.blobs.read(frame.blob_key, frame.blob_offset + offset, size)

    return await ranged_reply(call.request, Rendition(frame.byte_size, read), "image/jpeg")


@routes.on("POST", "/url-token")
async def create_token(call: Call) -> web.Response:
    named = _FILE_IN_URL.match((await call.body(_TokenRequest)).url)
    if named is None:
        found = issue(("url",), "invalid_value", "It must be a URL under /api/v1/files/FILE_ID.")
        raise Refusal("invalid_request", issues=[found])
    file = await call.database.read(get_file, call.org_id, named[1].lower())
    if file.status == "deleted":
        raise Refusal("file_deleted")
    token, grant = call.media_token(file.id)
    return json_reply({"token": token, "expires_at": iso_time(grant.expires_at_ms)})
