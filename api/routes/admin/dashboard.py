"""The dashboard's pages and files. They hold no data, so they need no key."""

import asyncio
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from typing import NamedTuple

from aiohttp import web

from api.http.routing import API_ONLY
from api.server.services import SERVICES

open_routes = web.RouteTableDef()

_MEDIA_TYPES = {
    "html": "text/html",
    "js": "text/javascript",
    "css": "text/css",
    "svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "media", "connect")),
    *(f"{name} 'none'" for name in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",  # so no text can become markup, even by mistake
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # after an upgrade, old and new modules must not mix
}


class _Asset(NamedTuple):
    body: bytes
    media_type: str
    etag: str


def _read(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, _Asset]]:
    for each in folder.iterdir():
        if each.is_dir():
            yield from _read(each, f"{prefix}{each.name}/")
        elif media_type := _MEDIA_TYPES.get(each.name.rpartition(".")[2]):
            body = each.read_bytes()
            yield prefix + each.name, _Asset(body, media_type, hashlib.sha256(body).hexdigest())


@cache
def _assets() -> dict[str, _Asset]:
    # A request's path is only ever a key here, and never names a file.
    return dict(_read(resources.files("api") / "dashboard"))


@open_routes.get("/")
@open_routes.get("/dashboard/{path:.+}")
async def get_asset(request: web.Request) -> web.Response:
    request.app[SERVICES].check_role(API_ONLY)
    asset = (await asyncio.to_thread(_assets)).get(request.match_info.get("path", "index.html"))
    if asset is None:
        raise web.HTTPNotFound
    headers = _HEADERS | {"ETag": f'"{asset.etag}"'}
    if any(etag.value == asset.etag for etag in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    return web.Response(
        body=asset.body, content_type=asset.media_type, charset="utf-8", headers=headers
    )
