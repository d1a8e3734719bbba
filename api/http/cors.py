"""Which page a browser's request comes from, and what a page from elsewhere may do."""

from collections.abc import Iterable, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler

from api.server.settings import Settings
from fragline.errors import Refusal

PREFLIGHT_S = 86_400

_EXPOSED = "Accept-Ranges, Content-Range, Retry-After, WWW-Authenticate"


def is_from_elsewhere(headers: Mapping[str, str], public_url: str | None) -> bool:
    """Return whether a request comes from a page of another origin."""
    # `Sec-Fetch-Site` is right behind any proxy, but browsers send it only to secure origins.
    if site := headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    if (origin := headers.get("Origin")) is None:
        return False
    is_public = f"{public_url}/".lower().startswith(f"{origin}/".lower()) and "://" in origin
    return not is_public and origin.partition("://")[2].lower() != headers.get("Host", "").lower()


def check_not_forged(headers: Mapping[str, str], public_url: str | None) -> None:
    # A form cannot send the header, and a script from elsewhere may not send it with a cookie.
    if is_from_elsewhere(headers, public_url):
        raise Refusal("forbidden", "A session works only from the dashboard's own pages.")
    if headers.get("X-Requested-With") != "Fragline":
        raise Refusal("forbidden", "With a session, send 'X-Requested-With: Fragline'.")


def guest_origin(headers: Mapping[str, str], settings: Settings) -> str | None:
    """Return the page's origin, if it is not ours and `FRAGLINE_ALLOWED_ORIGINS` has it."""
    allowed = settings.allowed_origins
    if not allowed or (origin := headers.get("Origin")) is None:
        return None
    is_allowed = origin in allowed or ("*" in allowed and origin.isascii())
    return origin if is_allowed and is_from_elsewhere(headers, settings.public_url) else None


def let_guest_read(request: web.Request, response: web.StreamResponse, settings: Settings) -> None:
    """Add the CORS headers to an answer or a refusal."""
    # Refusals too. Credentials are never allowed, so no page reads what a cookie opens.
    response.headers.add("Vary", "Origin")
    is_failed_preflight = request.method == "OPTIONS" and response.status >= 400
    if not is_failed_preflight and (origin := guest_origin(request.headers, settings)):
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers.setdefault("Access-Control-Expose-Headers", _EXPOSED)


def preflight_headers(request: web.Request, methods: Iterable[str]) -> dict[str, str]:
    asked = request.headers.get("Access-Control-Request-Headers", "*")
    return {
        "Access-Control-Allow-Methods": ", ".join(methods),
        "Access-Control-Allow-Headers": asked if asked.isascii() else "*",
        "Access-Control-Max-Age": str(PREFLIGHT_S),
    }


def preflight(methods: Iterable[str], settings: Settings) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        if guest_origin(request.headers, settings) is None:
            raise Refusal("forbidden", "This origin is not in FRAGLINE_ALLOWED_ORIGINS.")
        return web.Response(status=204, headers=preflight_headers(request, methods))

    return answer
