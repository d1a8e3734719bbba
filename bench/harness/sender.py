"""An HTTP client that costs next to nothing, as it shares the cores with what it measures."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from bench.harness.media import init_and_fragments
from bench.harness.servers import Server, digest_header

CONTENT_LENGTH = re.compile(rb"^content-length: *(\d+)", re.I | re.M)


class RefusedError(Exception):
    """The answer was no 2xx."""


class Body(NamedTuple):
    """Hashed ahead of time, as a camera does on cores of its own."""

    data: bytes
    headers: dict[str, str]

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(data, digest_header(data))


class Clip(NamedTuple):
    init: Body
    fragments: list[Body]

    @classmethod
    def of(cls, path: Path) -> Self:
        init, fragments = init_and_fragments(path)
        return cls(Body.of(init), [Body.of(each) for each in fragments])

    def first(self, count: int) -> "Clip":
        assert count <= len(self.fragments)
        return Clip(self.init, self.fragments[:count])

    @property
    def fragment_bytes(self) -> int:
        return sum(len(each.data) for each in self.fragments)


class Connection:
    """One request at a time. No body is copied, and no answer may be chunked."""

    def __init__(self, link: socket.socket, server: Server) -> None:
        self._link, self._loop = link, asyncio.get_running_loop()
        self._common = f"Host: {urlsplit(server.url).netloc}\r\n"
        if server.key:
            self._common += f"Authorization: Bearer {server.key}\r\n"

    async def put(self, file_id: str, part: str, body: Body) -> bytes:
        return await self.request("PUT", f"/api/v1/files/{file_id}/{part}", body.headers, body.data)

    async def request(
        self, method: str, path: str, headers: Mapping[str, str], data: bytes = b""
    ) -> bytes:
        own = "".join(f"{name}: {text}\r\n" for name, text in headers.items())
        head = f"{method} {path} HTTP/1.1\r\n{self._common}{own}Content-Length: {len(data)}\r\n\r\n"
        # The socket's buffer is empty between requests, so the head always fits.
        sent_bytes = self._link.sendmsg([head.encode(), data]) - len(head)
        assert sent_bytes >= 0
        if sent_bytes < len(data):
            await self._loop.sock_sendall(self._link, memoryview(data)[sent_bytes:])
        return await self._answer()

    async def _answer(self) -> bytes:
        received = await self._more()
        while b"\r\n\r\n" not in received:
            received += await self._more()
        head, _, body = received.partition(b"\r\n\r\n")
        status, length = int(head[9:12]), CONTENT_LENGTH.search(head)
        while length and len(body) < int(length[1]):
            body += await self._more()
        if status >= 300:
            raise RefusedError(f"{status} {body[:200]!r}")
        assert length or status == 204
        return body

    async def _more(self) -> bytes:
        if received := await self._loop.sock_recv(self._link, 1 << 16):
            return received
        raise ConnectionResetError("The server closed the connection.")


@asynccontextmanager
async def connected(server: Server) -> AsyncIterator[Connection]:
    address = urlsplit(server.url)
    with socket.socket() as link:
        link.setblocking(False)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.get_running_loop().sock_connect(link, (address.hostname, address.port))
        yield Connection(link, server)
