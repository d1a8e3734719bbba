"""HLS and DASH of a file. The two share their segments."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from functools import partial
from itertools import islice
from urllib.parse import urlencode

from aiohttp import web

from api.http.replies import stream_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Access, Routes
from api.routes.media.media import file_with_media
from fragline.errors import Refusal
from store.access.tokens import MediaTokens
from store.database.schema import FileRow
from store.media.playback import dash, hls
from store.media.playback.presentation import Presentation
from store.media.playback.track import PlayedTrack

routes = Routes()
_get = partial(routes.on, "GET", access=Access.MEDIA_TOKEN, needs="watch")

HLS_TYPE = "application/vnd.apple.mpegurl"
_DASH_TYPE = "application/dash+xml"
SEGMENT_TYPES = dict.fromkeys(("video/mp4", "audio/mp4"), bytes)
_LINES_PER_CHUNK = 1000


@_get("/files/{file_id}/hls/master.m3u8", gives={HLS_TYPE: str})
async def get_master_playlist(call: AuthenticatedRequest) -> web.StreamResponse:
    """Return the HLS master playlist. A media token carries over to every URL inside."""
    _, presentation = await _presentation(call)
    lines = hls.master_playlist(await presentation.tracks(), token_query(call))
    return await lines_reply(call, lines, HLS_TYPE)


@_get("/files/{file_id}/hls/{track}.m3u8", gives={HLS_TYPE: str})
async def get_media_playlist(call: AuthenticatedRequest) -> web.StreamResponse:
    """Return the HLS playlist of one track. It grows while the file is `receiving`."""
    lines = hls.media_playlist(await _track(call), token_query(call))
    return await lines_reply(call, lines, HLS_TYPE)


@_get("/files/{file_id}/dash/manifest.mpd", gives={_DASH_TYPE: str})
async def get_dash_manifest(call: AuthenticatedRequest) -> web.StreamResponse:
    """Return the DASH manifest, which is `dynamic` while the file is `receiving`."""
    file, presentation = await _presentation(call)
    live = (
        None
        if presentation.has_ended
        else dash.LiveTimes(file.created_at_ms, call.database.clock())
    )
    lines = dash.manifest(await presentation.tracks(), token_query(call), live)
    return await lines_reply(call, lines, _DASH_TYPE)


@_get("/files/{file_id}/segments/{track}/init.mp4", gives=SEGMENT_TYPES)
async def get_init_segment(call: AuthenticatedRequest) -> web.StreamResponse:
    """Return what a player reads before a track's segments."""
    return await init_reply(call, await _track(call))


async def init_reply(call: AuthenticatedRequest, played: PlayedTrack) -> web.StreamResponse:
    async def body() -> AsyncIterator[bytes]:
        yield played.init()

    return await _reply(call, body(), f"{played.track.kind}/mp4")


@_get("/files/{file_id}/segments/{track}/{time}.m4s", gives=SEGMENT_TYPES)
async def get_media_segment(call: AuthenticatedRequest) -> web.StreamResponse:
    """Return a media segment. `time` is its name in a playlist or manifest."""
    file, presentation = await _presentation(call)
    played = await presentation.track(call.number("track", Refusal("track_not_found")))
    return await segment_reply(call, file, played, call.number("time", Refusal("media_not_found")))


async def segment_reply(
    call: AuthenticatedRequest, file: FileRow, played: PlayedTrack, time: int
) -> web.StreamResponse:
    body = await played.read(time, partial(call.services.proxy_maker.aac_frames, file))
    return await _reply(call, body, f"{played.track.kind}/mp4")


async def _presentation(call: AuthenticatedRequest) -> tuple[FileRow, Presentation]:
    file, media = await file_with_media(call), call.services.store.media
    return file, Presentation(media, file, await media.movie(file))


async def _track(call: AuthenticatedRequest) -> PlayedTrack:
    _, presentation = await _presentation(call)
    return await presentation.track(call.number("track", Refusal("track_not_found")))


def token_query(call: AuthenticatedRequest) -> str:
    # A player sends no header of its own, so each URL repeats the token. Never a key.
    scheme, _, text = call.request.headers.get("Authorization", "").partition(" ")
    bearer = text.strip() if scheme.lower() == "bearer" else ""
    token = bearer or call.request.query.get("media_token", "")
    return "?" + urlencode({"media_token": token}) if token.startswith(MediaTokens.prefix) else ""


async def lines_reply(
    call: AuthenticatedRequest, lines: Iterator[str], content_type: str
) -> web.StreamResponse:
    return await _reply(call, _chunks(lines), content_type)


async def _reply(
    call: AuthenticatedRequest, body: AsyncIterator[bytes], content_type: str
) -> web.StreamResponse:
    return await stream_reply(call.request, body, {"Content-Type": content_type})


async def _chunks(lines: Iterator[str]) -> AsyncIterator[bytes]:
    while some := list(islice(lines, _LINES_PER_CHUNK)):
        yield "\n".join((*some, "")).encode()
        await asyncio.sleep(0)  # a long playlist must not hold up other requests
