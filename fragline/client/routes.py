"""What the client's methods stand on: requests that are repeated when that is safe."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from fragline.client.transport import GIVE_UP_AFTER_S, Backoff, Transport
from fragline.errors import Refusal
from fragline.json_text import to_json

T = TypeVar("T")

_LARGEST_PAGE = 200
_LONGEST_POLL_S = 2.0


def text_of(value: object) -> object:
    # A time with no zone is in this machine's, as it is everywhere in Python.
    return value.astimezone().isoformat() if isinstance(value, datetime) else value


class BaseRoutes:
    def __init__(
        self, token: str | None = None, host: str | None = None, *, retry_for_s: float = 2.0
    ) -> None:
        self.transport = Transport(token, host)
        self._retry_for_s = retry_for_s

    async def _get(self, path: str, **query: object) -> Any:
        backoff, given = Backoff(self._retry_for_s), {n: text_of(v) for n, v in query.items()}
        return await backoff.until_done(lambda: self.transport.call("GET", path, given))

    async def _post(
        self,
        path: str,
        body: Mapping[str, object] | None = None,
        may_repeat: bool = True,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        given = {name: value for name, value in (body or {}).items() if value is not None}
        data = to_json(given, "invalid_request")
        headers = {"Content-Type": "application/json", **(headers or {})}
        backoff = Backoff(self._retry_for_s, may_repeat=may_repeat)
        return await backoff.until_done(
            lambda: self.transport.call("POST", path, headers=headers, body=data)
        )

    async def _send(
        self, method: str, path: str, media_type: str, body: bytes, more: Mapping[str, str] = {}
    ) -> Any:
        """Send a request that is safe to repeat."""
        headers = {"Content-Type": media_type, **more}
        call = partial(self.transport.call, method, path, headers=headers, body=body)
        return await Backoff(self._retry_for_s).until_done(call)

    async def _delete(self, path: str, may_repeat: bool = True) -> Any:
        backoff = Backoff(self._retry_for_s, may_repeat=may_repeat)
        return await backoff.until_done(lambda: self.transport.call("DELETE", path))

    async def _create(self, path: str, body: Mapping[str, object], key: str | None) -> Any:
        if key is not None and not key.isprintable():
            raise Refusal("invalid_request", "An idempotency key is one line of text.")
        return await self._post(path, body, headers={"Idempotency-Key": key or str(uuid.uuid4())})

    async def _iterate(self, path: str, **query: object) -> AsyncIterator[Any]:
        cursor = None
        while True:
            page = await self._get(path, limit=_LARGEST_PAGE, cursor=cursor, **query)
            for item in page["outputs" if "outputs" in page else "data"]:
                yield item
            if (cursor := page["next_cursor"]) is None:
                return

    async def _watch(
        self, read: Callable[[], Awaitable[T]], has_ended: Callable[[T], bool]
    ) -> AsyncIterator[T]:
        yield (last := await read())
        backoff, pause_s = Backoff(GIVE_UP_AFTER_S), 0.05
        while not has_ended(last):
            await asyncio.sleep(pause_s := min(pause_s * 1.5, _LONGEST_POLL_S))
            if (now := await backoff.until_done(read)) != last:
                yield (last := now)

    async def _download(self, path: str, **query: object) -> AsyncIterator[bytes]:
        query = {name: text_of(value) for name, value in query.items()}
        async with AsyncExitStack() as stack:
            response = await Backoff(self._retry_for_s).until_done(
                lambda: stack.enter_async_context(self.transport.open("GET", path, query))
            )
            async for chunk in response.content.iter_any():
                yield chunk
