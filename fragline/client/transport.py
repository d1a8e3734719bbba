"""HTTP for the client: authentication, errors, and retries on a bad link."""

import asyncio
import base64
import hashlib
import os
import random
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
from yarl import URL

from fragline.backoff import backoff
from fragline.client.meter import Meter, most_cost_bytes, tracing
from fragline.errors import FraglineError, PipelineApiError, ServerUnreachableError

GIVE_UP_AFTER_S = 900.0

T = TypeVar("T")
Trouble = ServerUnreachableError | PipelineApiError

DEFAULT_HOST = "http://127.0.0.1:8420"
SILENCE_LIMIT_S = 60.0

_PASSING_STATUSES = frozenset((408, 423, 429, 500, *range(502, 600)))
_PASSING_CODES = ("digest_mismatch", "checksum_mismatch", "offset_mismatch")
_NO_CONNECTION = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)
_KEPT_OPEN_S = 50.0  # a new connection costs kilobytes, and proxies close an idle one after 60 s
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 5.0


def is_over_limit(error: Exception) -> bool:
    return isinstance(error, PipelineApiError) and error.status == 429


class Backoff:
    """Decides whether, and when, to try again. The pause doubles, with jitter."""

    def __init__(
        self,
        limit_s: float,
        on_retry: Callable[[Trouble], Awaitable[None]] | None = None,
        may_repeat: bool = True,
    ) -> None:
        # What may not be repeated is tried again only after a 429, which did nothing.
        self._may_repeat = may_repeat
        self._limit_s = limit_s
        self._on_retry = on_retry
        self.renew()

    def renew(self) -> None:
        self._failing_since_s: float | None = None
        self._failure_count = 0

    async def wait_or_raise(self, trouble: Trouble) -> None:
        self._failure_count += 1
        pause_s = backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S, self._failure_count, random.random())
        if not (self._may_repeat or is_over_limit(trouble)):
            raise trouble
        if isinstance(trouble, PipelineApiError):
            if trouble.status not in _PASSING_STATUSES and trouble.code not in _PASSING_CODES:
                raise trouble
            pause_s = max(pause_s, trouble.retry_after_s or 0)
        self._failing_since_s = self._failing_since_s or time.monotonic()
        if time.monotonic() + pause_s - self._failing_since_s > self._limit_s:
            raise trouble
        if self._on_retry:
            await self._on_retry(trouble)
        await asyncio.sleep(pause_s)

    async def until_done(self, attempt: Callable[[], Awaitable[T]]) -> T:
        self.renew()
        while True:
            try:
                return await attempt()
            except (ServerUnreachableError, PipelineApiError) as trouble:
                await self.wait_or_raise(trouble)


def content_digest(data: bytes) -> dict[str, str]:
    return {
        "Content-Digest": f"sha-256=:{base64.b64encode(hashlib.sha256(data).digest()).decode()}:"
    }


def path_of(*parts: str | int) -> str:
    """Join the parts of a path. Each stays one segment, whatever it holds."""
    escaped = (quote(str(part), safe="", errors="replace") for part in parts)
    return "/" + "/".join(part.replace(".", "%2E") or "%20" for part in escaped)


class Transport:
    def __init__(self, token: str | None, host: str | None) -> None:
        self._token = (token or os.environ.get("FRAGLINE_TOKEN", "")).strip()
        self.host = _host_url((host or os.environ.get("FRAGLINE_HOST") or DEFAULT_HOST).strip())
        if not self._token:
            raise FraglineError("Set FRAGLINE_TOKEN to a key. 'fragline keys create' makes one.")
        if not (self._token.isascii() and self._token.isprintable()):
            raise FraglineError("FRAGLINE_TOKEN is not a key, which looks like ef_ID_SECRET.")
        self.has_connected = False
        self.meter: Meter | None = None  # set before the first request
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | AsyncIterator[bytes] | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Make one attempt at a request, and yield its answer if that is a success."""
        self._session = self._session or self._new_session()
        given = [
            (name, str(each))
            for name, value in (query or {}).items()
            for each in (value if isinstance(value, list | tuple) else [value])
            if each is not None
        ]
        url = URL(f"{self.host}/api/v1{path}", encoded=True).with_query(given)
        # No limit on the whole: on a slow link, a request that still moves is not failing.
        silence_s = None if isinstance(body, AsyncIterator) else SILENCE_LIMIT_S  # its sender's job
        timeout = aiohttp.ClientTimeout(sock_connect=15, sock_read=silence_s)
        body_bytes = (
            len(body) if isinstance(body, bytes) else int((headers or {}).get("Content-Length", 0))
        )
        try:
            with self.meter.reserving(most_cost_bytes(body_bytes)) if self.meter else nullcontext():
                async with self._session.request(
                    method, url, headers=headers, data=body, allow_redirects=False, timeout=timeout
                ) as response:
                    self.has_connected = True
                    if response.status >= 300:
                        raise error_of(response, await response.read())
                    yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            self.has_connected |= not isinstance(error, _NO_CONNECTION)
            raise self.unreachable(error) from error

    async def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | AsyncIterator[bytes] | None = None,
    ) -> Any:
        async with self.open(method, path, query, headers, body) as response:
            return await self.json_of(response)

    async def json_of(self, response: aiohttp.ClientResponse) -> Any:
        try:
            return orjson.loads(await response.read())
        except orjson.JSONDecodeError:
            raise self.not_fragline() from None

    def not_fragline(self) -> ServerUnreachableError:
        """Return the error for an answer from something else, such as a Wi-Fi's sign-in page."""
        message = f"What answers at {self.host} is not Fragline. Check FRAGLINE_HOST."
        return ServerUnreachableError(message)

    def unreachable(self, error: Exception) -> ServerUnreachableError:
        if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
            message = f"Cannot reach {self.host} through the proxy. Check HTTPS_PROXY and NO_PROXY."
            return ServerUnreachableError(message)
        if isinstance(error, aiohttp.ClientConnectorError):
            is_refused = isinstance(error.os_error, ConnectionRefusedError)
            cause = "nothing listens there" if is_refused else str(error.os_error)
            advice = "Start it with 'fragline serve', or set FRAGLINE_HOST."
            return ServerUnreachableError(f"Cannot reach {self.host}: {cause}. {advice}")
        cause = "went silent" if isinstance(error, TimeoutError) else "broke"
        return ServerUnreachableError(f"The connection to {self.host} {cause}.")

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self._token}"},
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEPT_OPEN_S),
            proxy=proxy_for(self.host),
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=[tracing(self.meter, URL(self.host).scheme)] if self.meter else None,
        )


def proxy_for(url: str) -> str | None:
    """Return the proxy that the system names for a URL, and none for this machine itself.

    aiohttp's `trust_env` would also read `.netrc`, and then refuse a request that has a key.
    """
    parsed = URL(url)
    is_own = re.fullmatch(r"localhost|127(\.\d+){3}|::1", parsed.host or "")
    proxy = None if is_own or proxy_bypass(parsed.authority) else getproxies().get(parsed.scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _host_url(host: str) -> str:
    with suppress(ValueError):
        url = URL(host if "://" in host else f"http://{host}")
        if url.scheme in ("http", "https") and url.host and not (url.user or url.query):
            return str(url).rstrip("/").removesuffix("/api/v1")
    raise FraglineError(f"FRAGLINE_HOST must look like {DEFAULT_HOST}.")


def seconds_until(retry_after: str) -> float | None:
    """Return the seconds that `Retry-After` asks for, as a number or as a date."""
    if retry_after.isascii() and retry_after.isdigit():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None


def error_of(response: aiohttp.ClientResponse, body: bytes) -> PipelineApiError:
    retry_after_s = seconds_until(response.headers.get("Retry-After", ""))
    try:
        error = orjson.loads(body)
        details = (error["message"], error.get("issues", ()), error.get("file_ids", ()))
        return PipelineApiError(response.status, error["error"], *details, retry_after_s)
    except (orjson.JSONDecodeError, KeyError, TypeError):  # a proxy's own page
        message = f"{response.url.origin()} answered {response.status} {response.reason}."
        code = f"http_{response.status}"
        return PipelineApiError(response.status, code, message, retry_after_s=retry_after_s)
