"""A user's service on loopback, which shares no code with Fragline."""

import asyncio
import inspect
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web
from standardwebhooks import Webhook

from tests.support.api import until


@dataclass
class Heard:
    http: web.Request
    body: bytes
    peer: Any

    def __getitem__(self, name):
        return json.loads(self.body)[name]

    @property
    def index(self):
        return self["window"]["index"]

    def verified(self, secret):
        return Webhook(secret).verify(self.body, dict(self.http.headers))


@dataclass
class Service:
    """`answer` takes a `Heard`, and gives a status, JSON, or a response. It may wait first."""

    answer: Any
    url: str = ""
    heard: list = field(default_factory=list)
    in_flight: list = field(default_factory=list)
    most_in_flight: int = 0

    async def has_heard(self, count, of=lambda _: True):
        async def look():
            return len(found := list(filter(of, self.heard))) >= count and found

        return await until(look)

    async def handle(self, request):
        heard = Heard(request, await request.read(), request.transport.get_extra_info("peername"))
        self.heard.append(heard)
        self.in_flight.append(heard)
        self.most_in_flight = max(self.most_in_flight, len(self.in_flight))
        try:
            answer = self.answer(heard)
            answer = await answer if inspect.isawaitable(answer) else answer
        finally:
            self.in_flight.remove(heard)
        if isinstance(answer, web.StreamResponse):
            return answer
        return web.Response(status=answer) if isinstance(answer, int) else web.json_response(answer)


async def hang(_):
    await asyncio.Event().wait()


@asynccontextmanager
async def serving(answer, port=0):
    service, app = Service(answer), web.Application(client_max_size=32 << 20)
    app.router.add_route("*", "/{path:.*}", service.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    service.url = f"http://127.0.0.1:{runner.addresses[0][1]}/model"
    try:
        yield service
    finally:
        await runner.cleanup()


def calling(endpoint_id, window_ms=None, overlap_ms=0, limit=8, **fields):
    """An endpoint step."""
    step = {"type": "endpoint", "with": {"endpoint_id": endpoint_id, "max_concurrency": limit}}
    windows = {"mode": "segment", "window_ms": window_ms, "overlap_ms": overlap_ms}
    return step | fields | ({"granularity": windows} if window_ms else {})


def note(kind, start_ms, end_ms=None, **fields):
    """An annotation."""
    return {"kind": kind, "start_ms": start_ms, "end_ms": end_ms or start_ms, **fields}
