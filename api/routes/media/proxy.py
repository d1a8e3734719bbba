"""A span of a file, converted for a browser that cannot play the original."""

from collections.abc import AsyncIterator

from aiohttp import web

from api.http.inputs import Query
from api.http.media_urls import ClipSpan
from api.http.replies import ranged_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import RANGE, Access, Routes
from api.routes.media.media import file_with_any_media, mp4_type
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
)
async def get_file_proxy(call: AuthenticatedRequest, query: Query[ClipSpan]) -> web.StreamResponse:
    """A span of at most 10 s as H.264 and AAC, with every picture at its own time."""
    file, span = await file_with_any_media(call), query.read()
    proxy = await call.services.proxy_maker.proxy(file, (span.start_ms, span.end_ms))

    async def read(offset: int, size: int) -> AsyncIterator[bytes]:
        for start in range(offset, offset + size, _CHUNK_BYTES):
            yield proxy[start : min(start + _CHUNK_BYTES, offset + size)]

    # The file may have been deleted while the proxy waited for its turn.
    await call.record_fetch(await file_with_any_media(call), "playback")
    return await ranged_reply(call.request, Rendition(len(proxy), read), mp4_type(file))
