"""Reporting to `callback.url`."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import aiohttp
from yarl import URL

from fragline.client.transport import SILENCE_LIMIT_S, Backoff, error_of, proxy_for
from fragline.errors import ServerUnreachableError
from fragline.json_text import to_json

RETRY_FOR_S = 60.0


async def exchange(
    session: aiohttp.ClientSession, url: str, body: bytes | None, retry_for_s: float = RETRY_FOR_S
) -> bytes:
    """POST JSON, or with no body GET, a URL from an endpoint's request, repeating on trouble."""

    async def attempt() -> bytes:
        try:
            async with session.request(
                "GET" if body is None else "POST",
                url,
                data=body
                and aiohttp.BytesPayload(memoryview(body), content_type="application/json"),
                allow_redirects=False,
                proxy=proxy_for(url),
                timeout=aiohttp.ClientTimeout(sock_connect=15, sock_read=SILENCE_LIMIT_S),
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            # The URL's path and query are secrets, so only its origin is named.
            advice = "Check the server's FRAGLINE_PUBLIC_URL."
            raise ServerUnreachableError(f"Cannot reach {URL(url).origin()}. {advice}") from error
        if response.status >= 300:
            raise error_of(response, answer)
        return answer

    return await Backoff(retry_for_s).until_done(attempt)


async def _exchange_alone(url: str, body: bytes | None, retry_for_s: float) -> bytes:
    async with aiohttp.ClientSession() as session:
        return await exchange(session, url, body, retry_for_s)


def exchange_blocking(url: str, body: bytes | None, retry_for_s: float = RETRY_FOR_S) -> bytes:
    with ThreadPoolExecutor(1) as thread:  # as the caller's own may be running a loop
        return thread.submit(asyncio.run, _exchange_alone(url, body, retry_for_s)).result()


async def post_callback_async(
    url: str, body: Mapping[str, Any], *, retry_for_s: float = RETRY_FOR_S
) -> None:
    """Send a heartbeat, a success or a failure. A 409 means that the attempt is over."""
    await _exchange_alone(url, to_json(dict(body), "invalid_output"), retry_for_s)


def post_callback(url: str, body: Mapping[str, Any], *, retry_for_s: float = RETRY_FOR_S) -> None:
    """Send a callback as `post_callback_async` does, and block until it is answered."""
    exchange_blocking(url, to_json(dict(body), "invalid_output"), retry_for_s)
