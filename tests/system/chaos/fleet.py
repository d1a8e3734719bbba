"""The servers, and a way to them that goes round those that are down, as a load balancer's does."""

import asyncio
import signal
from collections import Counter
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp

from services.site import free_ports
from tests.support.api import Api
from tests.support.processes import Server, fragline

PATIENCE_S = 180  # for anything that must happen once a fault is over
_FIRST_LIMIT_S = 2
_TRY_LATER = (423, 429, 503, 507)


class PutOffError(Exception):
    """The request got no verdict. It may or may not have taken effect."""


async def persistently(what, attempt, after_trouble=None):
    """Each try that runs out of time doubles the next one's, so a slow machine is only slow."""
    limit_s, trouble = _FIRST_LIMIT_S, None
    give_up_s = asyncio.get_running_loop().time() + PATIENCE_S
    while asyncio.get_running_loop().time() < give_up_s:
        try:
            async with asyncio.timeout(limit_s):
                return await attempt()
        except TimeoutError as error:
            trouble, limit_s = error, limit_s * 2
        except PutOffError as error:
            trouble = error
        await asyncio.sleep(0.2)
        if after_trouble:
            await after_trouble()
    raise AssertionError(f"{what} was put off for {PATIENCE_S} s, last with {trouble!r}")


@dataclass
class Balanced(Api):
    """Each request goes to the next server that has the role for it."""

    servers: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)

    async def send(self, method, path, headers=None, **options):
        path = path.rpartition("/api/v1")[2]
        role = "ingest" if "data" in options else "api"
        able = [server for server in self.servers if role in server.roles]
        self.counts[role] += 1
        url = f"{able[self.counts[role] % len(able)].url}/api/v1{path}"
        try:
            reply = await super().send(method, url, headers, **options)
        except (aiohttp.ClientError, ConnectionError) as error:
            self.counts["broken"] += 1
            raise PutOffError(repr(error)) from error
        if reply.status in _TRY_LATER:
            self.counts["refused"] += 1
            raise PutOffError(reply.body)
        assert reply.status < 500, f"{method} {path} was answered with {reply.body}"
        return reply


class Patient(Balanced):
    async def send(self, method, path, headers=None, **options):
        once = super().send
        return await persistently(
            f"{method} {path}", lambda: once(method, path, headers, **options)
        )


class Fleet:
    def __init__(self, folder, layout, variables):
        self.servers = [
            Server(folder / f"server-{n}-{roles}.log", roles, variables, port)
            for n, (roles, port) in enumerate(zip(layout, free_ports(len(layout)), strict=True))
        ]
        self._variables = variables

    def of(self, role):
        return [server for server in self.servers if role in server.roles]

    @asynccontextmanager
    async def running(self):
        """`once` then makes single requests, and `api` repeats each until it has a verdict."""
        async with aiohttp.ClientSession() as session:
            try:
                key = (await fragline("keys", "create", env=self._variables)).out.strip()
                await asyncio.gather(*(server.start() for server in self.servers))
                shared = {"servers": self.servers, "counts": Counter()}
                self.once = Balanced(session, "", key, **shared)
                self.api = Patient(session, "", key, **shared)
                yield self
            finally:
                for server in self.servers:
                    with suppress(ProcessLookupError):
                        await server.stop(signal.SIGKILL)

    def check_alive(self):
        for server in self.servers:
            assert server.process.returncode is None, f"{server.roles} ended: {server.log[-2000:]}"

    def check_logs(self):
        for server in self.servers:
            before, found, after = server.log.partition("Traceback")
            assert not found, f"{server.roles} logged: {before[-300:]}{found}{after[:6000]}"
