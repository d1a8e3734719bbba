"""Signed requests to users' services, which reach no private address and follow no redirect."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from fragline.client.transport import seconds_until
from fragline.errors import FraglineError
from fragline.signatures import signed_headers
from store.access.vault import Credentials
from store.errors import one_line
from store.webhooks import addresses

USER_AGENT = "Fragline-Pipelines/1"

_NOT_PUBLIC = "The address is not public."
_KEEP_ALIVE_S = 30
_LONGEST_RETRY_AFTER_S = 3600
_HASH_IN_THREAD_BYTES = 256 << 10
_EXCERPT_BYTES = 300


class NoAnswerError(FraglineError):
    def __init__(self, cause: str, message: str) -> None:
        self.cause = cause  # timeout, unreachable or not_allowed
        super().__init__(message)


class Answer(NamedTuple):
    status: int
    body: bytes | None  # None if it is over the limit
    retry_after_ms: int

    @property
    def told(self) -> str:
        excerpt = " ".join((self.body or b"").decode(errors="replace").replace("\0", " ").split())
        redirect = " Redirects are not followed." * (300 <= self.status < 400)
        return f"It answered {self.status}" + (f": {excerpt}" if excerpt else ".") + redirect


@dataclass
class _Connection:
    is_made: bool = False
    is_reused: bool = False


class Outgoing:
    def __init__(self, session: aiohttp.ClientSession, allows_private: bool) -> None:
        self._session = session
        self._allows_private = allows_private

    async def post(
        self,
        url: str,
        credentials: Credentials,
        message_id: str,
        body: bytes,
        timeout_ms: int,
        limit_bytes: int,
    ) -> Answer:
        """Send a signed POST, timed to the answer's last byte. With no limit, await no body."""
        if not self._allows_private and (objection := addresses.objection_to(url)):
            raise NoAnswerError("not_allowed", objection)
        sign = partial(
            signed_headers, credentials.signing_secret, message_id, int(time.time()), body
        )
        signed = await asyncio.to_thread(sign) if len(body) > _HASH_IN_THREAD_BYTES else sign()
        headers = {**credentials.headers, **signed, "Content-Type": "application/json"}
        connection = _Connection()
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                return await self._exchange(url, headers, body, limit_bytes, connection)
        except TimeoutError:
            if not connection.is_made:
                raise NoAnswerError("unreachable", f"No connection in {timeout_ms} ms.") from None
            raise NoAnswerError("timeout", f"No whole answer came in {timeout_ms} ms.") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            cause = getattr(error, "os_error", error)
            if _NOT_PUBLIC in str(cause):
                raise NoAnswerError("not_allowed", f"{_NOT_PUBLIC} {addresses.ADVICE}") from None
            told = getattr(error, "certificate_error", None) or getattr(error, "message", cause)
            raise NoAnswerError(
                "unreachable", f"The connection failed: {one_line(told)}."
            ) from None

    async def _exchange(
        self,
        url: str,
        headers: dict[str, str],
        body: bytes,
        limit_bytes: int,
        connection: _Connection,
    ) -> Answer:
        data = partial(aiohttp.BytesPayload, memoryview(body))
        as_given = URL(url, encoded=url.isascii())  # a signed URL breaks if it is quoted anew
        post = partial(self._session.post, as_given, headers=headers, allow_redirects=False)
        try:
            response = await post(data=data(), trace_request_ctx=connection)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            if not connection.is_reused:
                raise
            # The service may have closed an idle connection just then, which is no failure.
            response = await post(data=data(), trace_request_ctx=connection)
        async with response:
            return await _answer_of(response, limit_bytes)


async def _answer_of(response: aiohttp.ClientResponse, limit_bytes: int) -> Answer:
    status, retry_after_s = response.status, seconds_until(response.headers.get("Retry-After", ""))
    retry_after_ms = round(min(retry_after_s or 0, _LONGEST_RETRY_AFTER_S) * 1000)
    if status == 202 or not 200 <= status < 300 or not limit_bytes:
        return Answer(status, await _excerpt(response), retry_after_ms)
    body = bytearray()
    while (response.content_length or len(body)) <= limit_bytes:
        if not (chunk := await response.content.readany()):
            return Answer(status, bytes(body), retry_after_ms)
        body += chunk
    return Answer(status, None, retry_after_ms)


async def _excerpt(response: aiohttp.ClientResponse) -> bytes:
    # The status says all that counts. A body that is read to its end keeps the connection.
    start = b""
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(0.2):
            while len(start) < 64 << 10 and (chunk := await response.content.readany()):
                start += chunk
    return start[:_EXCERPT_BYTES]


class _Resolver(AbstractResolver):
    """With threads of its own: a name server that hangs must not take those that store uploads."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(64, "resolver")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        look_up = partial(socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        found = await asyncio.get_running_loop().run_in_executor(self._threads, look_up)
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(hostname=host, host=str(to[0]), port=port, family=f, proto=p, flags=flags)
            for f, _, p, _, to in found
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    aclose = close


def _public_socket(candidate: Any) -> socket.socket:
    # Each address is judged as it is dialled, so a name cannot change its mind in between.
    family, kind, protocol, _, address = candidate
    if not addresses.is_public(address[0]):
        raise PermissionError(_NOT_PUBLIC)
    return socket.socket(family, kind, protocol)


async def _note_reuse(_: object, trace: SimpleNamespace, __: object) -> None:
    trace.trace_request_ctx.is_made = trace.trace_request_ctx.is_reused = True


async def _note_connection(_: object, trace: SimpleNamespace, __: object) -> None:
    trace.trace_request_ctx.is_made = True


@asynccontextmanager
async def outgoing(allows_private: bool) -> AsyncIterator[Outgoing]:
    tracing = aiohttp.TraceConfig()
    tracing.on_connection_reuseconn.append(_note_reuse)
    tracing.on_connection_create_end.append(_note_connection)
    async with (
        aclosing(_Resolver()) as resolver,
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,  # the callers have limits of their own
                keepalive_timeout=_KEEP_ALIVE_S,
                resolver=resolver,
                socket_factory=None if allows_private else _public_socket,
            ),
            headers={"User-Agent": USER_AGENT, "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            trace_configs=[tracing],
        ) as session,
    ):
        yield Outgoing(session, allows_private)
