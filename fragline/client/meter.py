"""Counts what requests cost on a metered link, with what TCP and TLS add to them."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import aiohttp

_PERCENT_ADDED = 7  # the headers of each packet, and its acknowledgement
_EXCHANGE_BYTES = 300  # the same for a request and an answer that each fit one packet
_CONNECTION_BYTES = {"http": 400, "https": 7000}
_MOST_BESIDE_BODY_BYTES = 12_000


class Meter(Protocol):
    def reserving(self, byte_count: int) -> AbstractContextManager[None]:
        """Set bytes aside for a request, or raise if it may not be made."""

    def count(self, byte_count: int) -> None: ...


def most_cost_bytes(body_bytes: int) -> int:
    return _on_the_link(body_bytes) + _MOST_BESIDE_BODY_BYTES


def _on_the_link(byte_count: int) -> int:
    return byte_count + byte_count * _PERCENT_ADDED // 100


def _head_bytes(headers: Iterable[tuple[Any, Any]]) -> int:
    return 24 + sum(len(name) + len(value) + 4 for name, value in headers)


def tracing(meter: Meter, scheme: str) -> aiohttp.TraceConfig:
    async def on_connection(*_: object) -> None:
        meter.count(_CONNECTION_BYTES[scheme])

    async def on_head(_: object, __: object, sent: aiohttp.TraceRequestHeadersSentParams) -> None:
        meter.count(_EXCHANGE_BYTES + len(sent.url.raw_path_qs) + _head_bytes(sent.headers.items()))

    async def on_answer(_: object, __: object, ended: aiohttp.TraceRequestEndParams) -> None:
        meter.count(_head_bytes(ended.response.raw_headers))

    async def on_chunk(_: object, __: object, moved: Any) -> None:
        meter.count(_on_the_link(len(moved.chunk)))

    config = aiohttp.TraceConfig()
    config.on_connection_create_end.append(on_connection)
    config.on_request_headers_sent.append(on_head)
    config.on_request_chunk_sent.append(on_chunk)
    config.on_request_end.append(on_answer)
    config.on_response_chunk_received.append(on_chunk)
    return config
