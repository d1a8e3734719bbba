"""A run's history as server-sent events. The stream ends when the run does."""

import re
import time
from collections.abc import AsyncIterator, Sequence

import orjson
from aiohttp import web

from api.http.replies import EVENT_STREAM_HEADERS, HEARTBEAT_S, stream_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import FOR_UPLOADERS, Access, Header, Routes
from fragline.errors import Refusal
from fragline.resources import RunEvent
from fragline.validation import issue
from store.access import sight
from store.access.devices import device_of
from store.database import Reader
from store.database.schema import RunEventRow
from store.runs.history import EVENTS_PER_READ, events_after, run_signal
from store.runs.model import get_run, load_run

routes = Routes()

_LAST_EVENT_ID = Header(
    "Last-Event-ID", "Resumes after this event.", {"type": "string", "pattern": "^[0-9]{1,18}$"}
)


@routes.on(
    "GET",
    "/pipeline-runs/{run_id}/events",
    FOR_UPLOADERS,
    Access.DEVICE,
    statuses=(200, 204),
    gives={"text/event-stream": RunEvent},
    headers=[_LAST_EVENT_ID],
    needs="search",
)
async def watch_pipeline_run(call: AuthenticatedRequest) -> web.StreamResponse:
    """The run's whole history, each event's data a `RunEvent`. A 204 says that none is left."""
    run, _ = await call.database.read(get_run, call.org_id, call.id("run"))
    last_id = call.request.headers.get(_LAST_EVENT_ID.name) or "0"
    if not re.fullmatch(r"[0-9]{1,18}", last_id):
        found = issue(("Last-Event-ID",), "invalid_value", "It is the 'id' of an event.")
        raise Refusal("invalid_request", issues=[found])
    if run.completed_at_ms is not None and int(last_id) >= run.event_count:
        return web.Response(status=204)  # which tells an EventSource to stop reconnecting
    messages = _messages(call, run.id, int(last_id))
    return await stream_reply(call.request, messages, EVENT_STREAM_HEADERS)


async def _messages(call: AuthenticatedRequest, run_id: str, sequence: int) -> AsyncIterator[bytes]:
    yield b"retry: 1000\n\n"
    sent_s = time.monotonic()
    with call.database.signals.watch(run_signal(run_id)) as watch:
        while call.request.transport and not call.services.traffic.is_draining:
            events, is_over = await call.database.read(_news, call, run_id, sequence)
            if events or time.monotonic() - sent_s >= HEARTBEAT_S:
                yield b"".join(map(_message, events)) or b":\n\n"
                sent_s, sequence = time.monotonic(), events[-1].sequence if events else sequence
            if len(events) < EVENTS_PER_READ:
                if is_over:
                    return
                await watch.wait()


def _news(
    reader: Reader, call: AuthenticatedRequest, run_id: str, sequence: int
) -> tuple[Sequence[RunEventRow], bool]:
    may_lose_sight = sight.is_narrow(call.key) and not device_of(call.key)  # if its file is moved
    if not call.is_still_allowed(reader) or (
        may_lose_sight and not sight.sees_run(reader, call.key, run_id)
    ):
        return [], True
    is_over = load_run(reader, run_id).completed_at_ms is not None
    return events_after(reader, run_id, sequence), is_over


def _message(event: RunEventRow) -> bytes:
    data = orjson.dumps({"topic": event.topic, **event.data})
    return b"id: %d\nevent: %s\ndata: %s\n\n" % (event.sequence, event.topic.encode(), data)
