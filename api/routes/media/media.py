"""A file's media and frames, as far as they have arrived, and tokens that open them."""

import re
from collections.abc import AsyncIterator
from functools import partial
from urllib.parse import parse_qsl, unquote

import orjson
from aiohttp import web
from pydantic import Field

from api.http.inputs import JsonBody, Query, valid
from api.http.media_urls import ClipSpan, scope_of_url, stream_grant
from api.http.replies import Json, json_reply, ranged_reply, stream_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import RANGE, Access, Routes
from api.routes.upload.new_files import Named
from fragline import resources as r
from fragline.errors import Refusal
from fragline.validation import UUID_PATTERN, StrictModel, issue
from store.access import audit, devices, scopes
from store.clock.times import iso_time
from store.database.schema import FileRow
from store.files.model import check_not_deleted, get_file
from store.fleet.footage import check_stream_exists
from store.indexing.indexer import format_of
from store.media.clip import clip
from store.media.content import content
from store.media.integrity import item_of
from store.media.tracks import Rendition, TrackStream
from store.runs import results

routes = Routes()
_get = partial(
    routes.on, "GET", access=Access.MEDIA_TOKEN, needs="watch", statuses=(200, 206), headers=[RANGE]
)

_FILE_IN_URL = re.compile(
    rf"[^?#]*/files/(?P<id>{UUID_PATTERN})(?:/(?P<path>[^?#]*))?(?:\?(?P<query>[^#]*))?(?:#|$)"
)
_STREAM_IN_URL = re.compile(r"[^?#]*/streams/(?P<name>[^/?#]+)/hls/[^?#]*(?:\?(?P<query>[^#]*))?")
_MP4 = dict.fromkeys(("video/mp4", "audio/mp4", "application/mp4"), bytes)
_INDEX_CHUNK_BYTES = 64 << 10


class _NewUrlToken(StrictModel):
    url: str = Field(max_length=8192)


async def file_with_media(call: AuthenticatedRequest) -> FileRow:
    """Return the file for HLS and DASH, or refuse one that has nothing to play."""
    file = await file_with_any_media(call)
    await call.record_fetch(file, "playback")
    return file


async def file_with_any_media(call: AuthenticatedRequest) -> FileRow:
    file = await call.database.read(get_file, call.org_id, call.id("file"))
    if file.init_key is None:
        raise _no_media(file)
    return file


def _no_media(file: FileRow) -> Refusal:
    message = "The file was deleted." if file.status == "deleted" else "No media has arrived yet."
    return Refusal("media_not_found", message)


def mp4_type(file: FileRow, track_id: int | None = None) -> str:
    kinds = {track["type"] for track in file.tracks if track_id in (None, track["track_id"])}
    return next((f"{kind}/mp4" for kind in ("video", "audio") if kind in kinds), "application/mp4")


@_get("/files/{file_id}/content", gives=_MP4 | {"application/octet-stream": bytes})
async def get_file_content(call: AuthenticatedRequest) -> web.StreamResponse:
    """Return the uploaded bytes, exactly."""
    file = await call.database.read(get_file, call.org_id, call.id("file"))
    uploaded = content(call.services.store.media, file)
    if file.status == "deleted" or not uploaded.size:
        raise _no_media(file)
    is_mp4 = not file.is_kept_whole or format_of(file) == "mp4"
    media_type = mp4_type(file) if is_mp4 else "application/octet-stream"
    await call.record_fetch(file, "content")
    return await ranged_reply(call.request, uploaded, media_type)


@_get("/files/{file_id}/tracks/{track}", gives=_MP4)
async def get_file_track(call: AuthenticatedRequest) -> web.StreamResponse:
    """Return one track as a fragmented MP4, on the file's timeline."""
    file, media = await file_with_any_media(call), call.services.store.media
    track_id = call.number("track", Refusal("track_not_found"))
    stream = TrackStream(media, file, await media.movie(file), track_id)
    await call.record_fetch(file, "track")
    return await ranged_reply(call.request, stream.rendition(), mp4_type(file, track_id))


@routes.on(
    "GET",
    "/files/{file_id}/index",
    access=Access.MEDIA_TOKEN,
    gives={"application/json": dict[str, r.TrackIndex]},
    needs="watch",
)
async def get_file_index(call: AuthenticatedRequest) -> web.StreamResponse:
    """By track id."""
    file, media = await file_with_any_media(call), call.services.store.media
    movie = await media.movie(file)
    streams = {track_id: TrackStream(media, file, movie, track_id) for track_id in movie.tracks}
    return await stream_reply(call.request, _index(streams), {"Content-Type": "application/json"})


async def _index(streams: dict[int, TrackStream]) -> AsyncIterator[bytes]:
    # Written as it is read, since a long recording has too many segments to hold.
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


@_get("/files/{file_id}/clip", gives=_MP4)
async def get_file_clip(call: AuthenticatedRequest, query: Query[ClipSpan]) -> web.StreamResponse:
    """Return an ordinary MP4 that covers the span, made without re-encoding."""
    file, span = await file_with_any_media(call), query.read()
    cut = await clip(call.services.store.media, file, (span.start_ms, span.end_ms))
    await call.record_fetch(file, "clip", **span.model_dump(exclude_unset=True))
    return await ranged_reply(call.request, cut, mp4_type(file))


@_get("/files/{file_id}/pipeline-frames/{frame_id}/{t_ms}", gives={"image/jpeg": bytes})
async def get_frame(call: AuthenticatedRequest) -> web.StreamResponse:
    """Return a sampled frame as a JPEG. `frame_id` is the id of the step that took it."""
    file, t_ms = await file_with_any_media(call), call.number("t_ms", Refusal("frame_not_found"))
    frame = await call.database.read(results.get_frame, file.id, call.id("frame"), t_ms)

    async def read(offset: int, size: int) -> AsyncIterator[bytes]:
        yield await call.services.store.media.verified.read(item_of(frame), offset, size)

    await call.record_fetch(file, "frames")
    return await ranged_reply(call.request, Rendition(frame.byte_size, read), "image/jpeg")


@routes.on("POST", "/url-token", needs="watch")
async def create_url_token(
    call: AuthenticatedRequest, body: JsonBody[_NewUrlToken]
) -> Json[r.UrlToken]:
    """A token that opens, for an hour, what `url` names.

    That is playback, a clip's span, frames, tracks or content. The file's own URL names them all.
    A stream's HLS URL names its camera and span.
    """
    url = (await body.read()).url
    if played := _STREAM_IN_URL.match(url):
        return await _stream_token(
            call, unquote(played["name"]), dict(parse_qsl(played["query"] or ""))
        )
    named = _FILE_IN_URL.match(url)
    scope = named and scope_of_url(named["path"] or "", dict(parse_qsl(named["query"] or "")))
    if named is None or scope is None:
        media = ", ".join(scopes.MEDIA_PATHS)
        message = f"It must be /api/v1/files/FILE_ID, or a URL under that of one of: {media}."
        raise Refusal("invalid_request", issues=[issue(("url",), "invalid_value", message)])
    if scope == "telemetry":
        call.check_may("search")
    await call.check_sees_file(file_id := named["id"].lower(), is_for_media=True)
    file = check_not_deleted(await call.database.read(get_file, call.org_id, file_id))
    (token, grant), opens = call.media_token(file.id, scope), scopes.described(scope)
    await call.record_token("media_token.created", grant, opens=opens)
    return json_reply({"token": token, "expires_at": iso_time(grant.expires_at_ms), "opens": opens})


async def _stream_token(
    call: AuthenticatedRequest, stream: str, query: dict[str, str]
) -> Json[r.UrlToken]:
    call.check_may("search")
    devices.check_stream(call.key, stream)
    token, grant = call.media_token(*stream_grant(stream, query))
    await call.database.read(
        check_stream_exists, call.org_id, valid(Named, {"stream": stream}).stream
    )
    opens = (
        f"{query.get('camera', 'any camera')} of {stream}, from {query['from']} to {query['to']}"
    )
    expires_at = iso_time(grant.expires_at_ms)
    entry = (call.org_id, call.actor, "media_token.created", None)
    await call.database.write(audit.record, *entry, opens=opens, expires_at=expires_at)
    return json_reply({"token": token, "expires_at": expires_at, "opens": opens})
