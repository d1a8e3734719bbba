"""What is counted and logged of each request. Its path is neither, as a token can be in it."""

import logging
import re

from aiohttp import web

from fragline.errors import Refusal
from fragline.validation import UUID_PATTERN
from store.monitoring import metrics

log = logging.getLogger(__name__)

_ID = re.compile(rf"/(files|tus|pipeline-runs)/({UUID_PATTERN})")


def route_name(request: web.Request) -> str:
    resource = request.match_info.route.resource
    return f"{request.method} {resource.canonical}" if resource else "unknown"


def ids_in(request: web.Request) -> dict[str, str]:
    found = _ID.search(request.path)
    return {"run_id" if found[1] == "pipeline-runs" else "file_id": found[2]} if found else {}


def note_answer(request: web.Request, status: int, seconds: float) -> None:
    route = route_name(request)
    metrics.REQUESTS.labels(route, status).inc()
    metrics.REQUEST_SECONDS.labels(route).observe(seconds)


def note_refusal(request: web.Request, refusal: Refusal) -> None:
    # Those that anyone can cause without a key are logged only when debugging.
    metrics.REFUSALS.labels(refusal.code).inc()
    level = logging.DEBUG if refusal.status in (401, 404, 405) else logging.INFO
    log.log(level, "Refused %s: %s", route_name(request), refusal.code)
