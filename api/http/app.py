"""The HTTP application: every route, behind authentication and one way of refusing."""

import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from api.http import cors
from api.http.auth import authorized
from api.http.body import put_off_continue, waits_to_continue
from api.http.replies import has_started, refusal_reply
from api.http.request import Request
from api.http.request_log import ids_in, note_answer, note_refusal, route_name
from api.http.routing import ALL_ROUTES, API_PREFIX, Access, Route
from api.routes.admin import audit, dashboard, documents, health, keys, metrics, session, usage
from api.routes.fleet import cards, clips, stream_playback, streams
from api.routes.media import files, holds, media, playback, proxy, telemetry
from api.routes.pipelines import (
    batches,
    callbacks,
    endpoints,
    events,
    findings,
    overview,
    pipelines,
    results,
    reviews,
    runs,
    webhooks,
)
from api.routes.sharing import links, manifests, shares
from api.routes.upload import attachments, fragments, live, tus, whole_files
from api.server.services import SERVICES, Services
from api.server.settings import Settings
from fragline.errors import Refusal
from store.disk.room import full_refusal
from store.errors import BlobMissingError, StorageFullError, StoreUnavailableError
from store.monitoring.log_fields import logging_about

log = logging.getLogger(__name__)

_CHALLENGE = web.RequestKey("challenge", str)
_MAX_LINE_BYTES = 16 << 10  # a file's labels come in a query or in a header, and may take 14 KiB

_UPLOAD = (fragments, whole_files, tus, live, attachments)
_MEDIA = (files, holds, media, playback, proxy, telemetry)
_PIPELINES = (pipelines, runs, results, events, endpoints, reviews, batches, overview, webhooks)
_FLEET = (streams, stream_playback, clips, cards)
_ADMIN = (keys, audit, usage)
_MODULES = (*_UPLOAD, *_MEDIA, *_FLEET, *_PIPELINES, findings, shares, manifests, *_ADMIN)
ROUTES = [route for module in _MODULES for route in module.routes]
KEYLESS_ROUTES = [
    *session.routes,
    *callbacks.routes,
    *tus.keyless_routes,
    *documents.routes,
    *manifests.keyless_routes,
]


def create_app(services: Services) -> web.Application:
    # A Content-Digest is of the bytes as sent, and a small body must not unpack into a large one.
    options = {"auto_decompress": False, "read_bufsize": 1 << 18}
    options |= dict.fromkeys(("max_line_size", "max_field_size"), _MAX_LINE_BYTES)
    app = web.Application(middlewares=[_refusing], handler_args=options)
    app[SERVICES] = services
    app.on_cleanup.append(lambda _: services.proxy_maker.close())
    app.on_cleanup.append(lambda _: services.request_watch.close())
    app[ALL_ROUTES] = (*ROUTES, *KEYLESS_ROUTES)
    app.router.add_routes(
        [
            *health.routes,
            *metrics.routes,
            *tus.open_routes,
            *dashboard.open_routes,
            *links.open_routes,
        ]
    )
    app.router.add_routes(
        web.route(each.method, each.path, _handler(each, services), expect_handler=put_off_continue)
        for each in app[ALL_ROUTES]
    )
    if services.settings.allowed_origins:
        _admit_guests(app, services.settings)
    return app


def _admit_guests(app: web.Application, settings: Settings) -> None:
    """Let pages from the allowed origins call the routes that a token opens."""
    methods: dict[str, list[str]] = defaultdict(list)
    for route in ROUTES:
        is_opened = route.takes_upload_token or route.access is Access.MEDIA_TOKEN
        if is_opened and not route.path.startswith(tus.PREFIX):  # which answers OPTIONS itself
            methods[route.path].append(route.method)
    for path in sorted(methods, key=lambda path: path.count("{")):  # `held` before any number
        app.router.add_options(path, cors.preflight(methods[path], settings))

    async def let_read(request: web.Request, response: web.StreamResponse) -> None:
        if request.path.startswith(API_PREFIX):
            cors.let_guest_read(request, response, settings)

    app.on_response_prepare.append(let_read)


def _handler(
    route: Route, services: Services
) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
    async def handle(request: web.Request) -> web.StreamResponse:
        services.check_role(route.roles)
        # A browser would answer this challenge with a dialog of its own.
        if route.access is Access.CAMERA and "X-Requested-With" not in request.headers:
            request[_CHALLENGE] = 'Basic realm="Fragline"'  # ffmpeg sends a password only if asked
        is_open = route.access is Access.OPEN
        call = Request(request, services) if is_open else await authorized(request, services, route)
        return await route.handler(call, **route.inputs_of(request))

    return handle


@web.middleware
async def _refusing(request: web.Request, handler: Handler) -> web.StreamResponse:
    services, started_s = request.app[SERVICES], time.monotonic()
    traffic, connections = services.traffic, services.connections
    with traffic.request(), connections.serving(request.protocol), logging_about(**ids_in(request)):
        try:
            response = await handler(request)
        except Exception as error:
            note_refusal(request, refusal := _as_refusal(error, request))
            response = refusal_reply(refusal)
            if refusal.retry_after_s is not None:
                response.headers["Retry-After"] = str(refusal.retry_after_s)
            if isinstance(error, web.HTTPMethodNotAllowed):
                response.headers["Allow"] = error.headers["Allow"]
            if response.status == 401:
                response.headers["WWW-Authenticate"] = request.get(_CHALLENGE, "Bearer")
            if has_started(request) and request.transport:
                request.transport.abort()  # the only way left to say that the body is not whole
    note_answer(request, response.status, time.monotonic() - started_s)
    if tus.is_tus(request):
        tus.add_tus_headers(request, response)
    # A body that was never asked for may still come, and would be taken for the next request.
    if traffic.is_draining or (waits_to_continue(request) and not request.content.is_eof()):
        response.force_close()
    return response


def _asks_for_tus_offset(request: web.Request) -> bool:
    method = request.headers.get("X-HTTP-Method-Override", request.method)
    return tus.is_tus(request) and method.upper() == "HEAD"


def _as_refusal(error: Exception, request: web.Request) -> Refusal:
    match error:
        case Refusal(status=429) if _asks_for_tus_offset(request):
            # After a 429 to this, tus-js-client would start the whole upload again.
            return Refusal("upload_locked", error.message, retry_after_s=error.retry_after_s)
        case Refusal():
            return error
        case web.HTTPNotFound():
            return Refusal("route_not_found")
        case web.HTTPMethodNotAllowed():
            return Refusal("method_not_allowed")
        case ConnectionError() if has_started(request):
            return Refusal("bad_request")  # the client has left
        case BlobMissingError():
            log.warning("%s", error)
            return Refusal("media_not_found", str(error))
        case StorageFullError():
            return full_refusal()
        case StoreUnavailableError():
            log.warning("A request is put off: %s", error)
            return Refusal("unavailable")
    log.error("%s failed", route_name(request), exc_info=error)
    return Refusal("internal_error")
