"""What a link opens: a page, its video, its manifest, and perhaps the file itself.

The token in the path is the only credential. Every link that does not work gets the same answer.
"""

import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web
from cachetools import TTLCache

from api.http.replies import json_reply, ranged_reply
from api.http.request import Request
from api.http.routing import API_ONLY
from api.routes.media.media import mp4_type
from api.routes.sharing import link_pages
from api.server.services import SERVICES
from fragline.errors import Refusal
from fragline.validation import MAX_SAFE_INTEGER
from store.access import shares
from store.access.audit import Actor
from store.database.schema import FileRow, ShareRow
from store.media.clip import clip
from store.media.content import content
from store.media.tracks import Rendition

PREFIX = "/s"
MAX_VIEWS_A_MINUTE = 120  # of one link, as each is written to the audit log

open_routes = web.RouteTableDef()

_RECHECK_S = 0.5
# A player asks for many ranges, and laying the video out reads all of its index.
_laid_out = TTLCache[str, Rendition](maxsize=8, ttl=60)
_views = TTLCache[str, list[int]](maxsize=10_000, ttl=60)


@dataclass(frozen=True)
class _Visit(Request):
    share: ShareRow
    file: FileRow

    @property
    def actor(self) -> Actor:
        return Actor("share link", None, self.request.remote)


@open_routes.get(PREFIX + "/{rest:.*}")
async def open_link(request: web.Request) -> web.StreamResponse:
    services = request.app[SERVICES]
    services.check_role(API_ONLY)
    token, slash, part = request.match_info["rest"].partition("/")
    database, share_id = services.store.database, services.link_tokens.share_id_of(token)
    opened = await database.read(shares.opened_by, share_id, database.clock()) if share_id else None
    answer = _PARTS.get(slash + part)
    if not opened or not answer or (answer is _download and not opened[0].allows_download):
        return _html(link_pages.GONE, 404)
    return await answer(_Visit(request, services, *opened))


def _html(text: str, status: int = 200) -> web.Response:
    headers = link_pages.HEADERS
    return web.Response(text=text, status=status, content_type="text/html", headers=headers)


async def _page(visit: _Visit) -> web.StreamResponse:
    if visit.request.method == "GET":
        count = _views.setdefault(visit.share.id, [0])  # changed in place, so that it still expires
        if count[0] >= MAX_VIEWS_A_MINUTE:
            raise Refusal("rate_limited", retry_after_s=60)
        count[0] += 1
        await visit.database.write(shares.note_view, visit.share, visit.actor)
    return _html(link_pages.player_page(visit.share, visit.request.match_info["rest"]))


async def _video(visit: _Visit) -> web.StreamResponse:
    """An ordinary MP4 with its index first, in which a phone can seek at once."""
    file = visit.file
    if (video := _laid_out.get(file.id)) is None:
        whole = (0, MAX_SAFE_INTEGER)
        video = _laid_out[file.id] = await clip(visit.services.store.media, file, whole)
    return await _send(visit, video, "playback", {})


async def _download(visit: _Visit) -> web.StreamResponse:
    """The stored bytes, of which the manifest has the hash."""
    stored = content(visit.services.store.media, visit.file)
    # The name would tell of the vehicle and the time.
    suffix = re.search(r"\.\w{1,5}$", visit.file.filename, re.ASCII)
    return await _send(
        visit, stored, "content", _saved_as("video" + (suffix[0] if suffix else ".mp4"))
    )


async def _manifest(visit: _Visit) -> web.StreamResponse:
    response = json_reply(await visit.services.notary.manifest(visit.file, is_public=True))
    response.headers.update(_saved_as("manifest.json"))
    return response


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


async def _send(
    visit: _Visit, media: Rendition, form: str, headers: dict[str, str]
) -> web.StreamResponse:
    share, database = visit.share, visit.database

    async def while_it_lasts(offset: int, size: int) -> AsyncIterator[bytes]:
        checked_s = time.monotonic()
        async for chunk in media.read(offset, size):
            if time.monotonic() - checked_s >= _RECHECK_S:
                if not await database.read(shares.opened_by, share.id, database.clock()):
                    raise Refusal("share_not_found")
                checked_s = time.monotonic()
            yield chunk

    if visit.request.method == "GET":
        how = {"form": form, "via": "share", "share_id": share.id, "recipient": share.recipient}
        await visit.services.fetches.record(visit.file, visit.actor, **how)
    lasting = Rendition(media.size, while_it_lasts)
    return await ranged_reply(visit.request, lasting, mp4_type(visit.file), headers)


_PARTS: dict[str, Callable[[_Visit], Awaitable[web.StreamResponse]]] = {
    "": _page,
    "/video": _video,
    "/download": _download,
    "/manifest": _manifest,
}
