"""Closes connections that have gone silent, as each holds a descriptor and buffers."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

# Longer than the 60 s for which load balancers keep an idle connection, so that they close first.
IDLE_S = 65.0
# A player that is paused, or a model that reads as it works, takes nothing for a while.
UNREAD_S = 600.0
_LOOKS_PER_IDLE = 13


class Connections:
    """Knows which connections have a request in hand. A body has its own limit on silence."""

    def __init__(self) -> None:
        self._jobs: set[web.RequestHandler] = set()
        self._still: dict[web.RequestHandler, tuple[int, float]] = {}  # unsent bytes, and since

    @contextmanager
    def serving(self, connection: web.RequestHandler) -> Iterator[None]:
        self._jobs.add(connection)
        self._still.pop(connection, None)
        try:
            yield
        finally:
            self._jobs.discard(connection)

    async def close_silent_for_ever(self, server: web.Server) -> None:
        """Close those that send no whole request head, and those that read none of an answer."""
        while True:
            await asyncio.sleep(IDLE_S / _LOOKS_PER_IDLE)
            now_s, before, self._still = asyncio.get_running_loop().time(), self._still, {}
            for connection in server.connections:
                if (transport := connection.transport) is None:
                    continue
                unsent = transport.get_write_buffer_size()
                if connection in self._jobs and not unsent:
                    continue
                unsent_before, since_s = before.get(connection, (unsent, now_s))
                since_s = since_s if unsent == unsent_before else now_s
                self._still[connection] = (unsent, since_s)
                if now_s - since_s >= (UNREAD_S if unsent else IDLE_S):
                    transport.abort()
