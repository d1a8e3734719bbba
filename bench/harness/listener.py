"""An endpoint that costs next to nothing: it notes each request, and answers with no output."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple, cast

import orjson

from bench.harness.sender import CONTENT_LENGTH

_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"


class Heard(NamedTuple):
    file_id: str
    window: int
    at_s: float  # by `time.perf_counter`


class _Caller(asyncio.Protocol):
    def __init__(self, note: Callable[[Heard], object]) -> None:
        self._note = note
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, has_head, body = self._received.partition(b"\r\n\r\n")
        length = has_head and CONTENT_LENGTH.search(head)
        if length and len(body) == int(length[1]):
            at_s, told = time.perf_counter(), orjson.loads(body)
            self._received = b""
            self._transport.write(_ANSWER)
            self._note(Heard(told["file"]["id"], told["window"]["index"], at_s))


@asynccontextmanager
async def listening(note: Callable[[Heard], object]) -> AsyncIterator[str]:
    """Gives its URL."""
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Caller(note), "127.0.0.1", 0, backlog=4096)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
    finally:
        server.close()
