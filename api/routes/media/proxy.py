"""What is converted on request: a span that every browser plays, and a moment's picture."""

from collections.abc import AsyncIterator

from aiohttp import web

from api.http.inputs import Query
from api.http.media_urls import ClipSpan, Moment
from api.http.replies import ranged_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import RANGE, Access, Routes
from api.routes.media.media import file_with_any_media, mp4_type
from stepruntime.proxy.maker import Thumbnail
from store.media.tracks import Rendition

routes = Routes()

_CHUNK_BYTES = 256 << 10


@routes.on(
    "GET",
    "/files/{file_id}/proxy",
    access=Access.MEDIA_TOKEN,
    statuses=(200, 206),
    headers=[RANGE],
    gives=dict.fromkeys(("video/mp4", "audio/mp4"), bytes),
    needs="watch",
)
async def get_file_proxy(call: AuthenticatedRequest, query: Query[ClipSpan]) -> web.StreamResponse:
    """A span of at most 10 s as H.264 and AAC, with every picture at its own time."""
    file, span = await file_with_any_media(call), query.read()
    proxy = await call.services.proxy_maker.proxy(file, (span.start_ms, span.end_ms))
    return await _reply(call, proxy, "playback", mp4_type(file))


@routes.on(
    "GET",
    "/files/{file_id}/thumbnail",
    access=Access.MEDIA_TOKEN,
    statuses=(200, 206),
    headers=[RANGE],
    gives={"image/jpeg": bytes},
    needs="watch",
)
async def get_file_thumbnail(
    call: AuthenticatedRequest, query: Query[Moment]
) -> web.StreamResponse:
    """What is on screen at `t_ms`, as an upright JPEG."""
    file, moment = await file_with_any_media(call), query.read()
    jpeg = await call.services.proxy_maker.thumbnail(file, Thumbnail(moment.t_ms, moment.max_width))
    return await _reply(call, jpeg, "frames", "image/jpeg")


async def _reply(
    call: AuthenticatedRequest, made: bytes, form: str, media_type: str
) -> web.StreamResponse:
    async def read(offset: int, size: int) -> AsyncIterator[bytes]:
        for start in range(offset, offset + size, _CHUNK_BYTES):
            yield made[start : min(start + _CHUNK_BYTES, offset + size)]

    # The file may have been deleted while this waited for its turn.
    await call.record_fetch(await file_with_any_media(call), form)
    return await ranged_reply(call.request, Rendition(len(made), read), media_type)
