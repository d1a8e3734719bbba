"""Megabytes a second taken in: 2 MB fragments on 8 connections, and 100 KB ones on 64.

Each connection sends one file's 30 fragments in turn. Files are created before the clock starts.
Fragline authenticates, hashes, verifies, syncs and commits. The bare handler hashes and syncs in
one hop to a thread. MinIO does both, and gets an object with a signed SHA-256 for each fragment.
tusd and @tus/server do neither, and get a PATCH for each. The sender shares the machine. 9 rounds
go through the five in turn, after a short one to warm up, and after each the bytes that were stored
are counted. CPU includes what follows the last answer.
"""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from statistics import median
from urllib.parse import urlsplit

import aiohttp

from bench.harness.media import full_hd, in_100_kb_fragments
from bench.harness.rows import Row
from bench.harness.sender import Clip, Connection, connected
from bench.harness.servers import FRAGLINE, Server, serving
from bench.peers.minio import minio, signed_puts
from bench.peers.tus import create_upload, node_tus, patch_headers, stored_file, tusd
from fragline import AsyncClient

ROUNDS, FRAGMENTS = 9, 30
_WARM_UP_FRAGMENTS = 3
_OURS, _BARE, _NODE, _TUSD = "Fragline", "bare hash and sync", "@tus/server", "tusd"
_MINIO = "MinIO"

# A side sets up so many uploads, gives them, and afterwards checks what they stored.
_Uploads = AsyncIterator[list[Callable[[Connection], Awaitable[None]]]]


async def measure() -> list[Row]:
    large = Clip.of(full_hd(keyframe_every_s=2)).first(FRAGMENTS)
    small = Clip.of(in_100_kb_fragments()).first(FRAGMENTS)
    return [
        *await _compare("2 MB", large, connections=8, bare_target=0.85, node_target=1),
        *await _compare("100 KB", small, connections=64, bare_target=0.75, node_target=None),
    ]


async def _compare(
    size: str, clip: Clip, connections: int, bare_target: float, node_target: float | None
) -> list[Row]:
    rates, costs_ms = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    async with (
        serving(*FRAGLINE) as ours,
        serving("bench.peers.bare_server") as bare,
        node_tus() as node,
        tusd() as go,
        minio() as s3,
    ):
        servers = {_OURS: ours, _BARE: bare, _MINIO: s3, _NODE: node, _TUSD: go}
        installed = {name: server for name, server in servers.items() if server}
        for name, server in installed.items():
            await _round(name, server, clip.first(_WARM_UP_FRAGMENTS), connections)
        for _ in range(ROUNDS):
            for name, server in installed.items():
                elapsed_s, cpu_s = await _round(name, server, clip, connections)
                rates[name].append(connections * clip.fragment_bytes / 1e6 / elapsed_s)
                costs_ms[name].append(cpu_s * 1000 / connections / FRAGMENTS)
    spent = ", ".join(f"{name} {median(each):.2f}" for name, each in costs_ms.items())
    print(f"CPU ms for a fragment of {clip.fragment_bytes / FRAGMENTS / 1000:.0f} KB: {spent}")
    what = f"Ingest of {size} fragments, {connections} connections"
    row = partial(Row, what, "MB/s", rates[_OURS], sense="times as much")
    return [
        row(_BARE, rates[_BARE], target=bare_target),
        row(_MINIO, rates[_MINIO], target=1),
        row(_NODE, rates[_NODE], target=node_target),
        row(_TUSD, rates[_TUSD], goal=1),
    ]


async def _round(name: str, server: Server, clip: Clip, count: int) -> tuple[float, float]:
    """Seconds on the clock, and of the server's CPU."""
    side = {_OURS: _to_fragline, _BARE: _to_bare, _MINIO: _to_minio}.get(name, _to_tus)
    async with side(server, clip, count) as uploads, AsyncExitStack() as stack:
        links = [await stack.enter_async_context(connected(server)) for _ in uploads]
        await server.settle()
        os.sync()  # so that no round pays for the one before
        before_s, started_s = server.cpu_s(), time.perf_counter()
        await asyncio.gather(*(upload(link) for upload, link in zip(uploads, links, strict=True)))
        elapsed_s = time.perf_counter() - started_s
        await server.settle()
        return elapsed_s, server.cpu_s() - before_s


async def _put_fragments(clip: Clip, file_id: str, link: Connection) -> None:
    for number, body in enumerate(clip.fragments):
        await link.put(file_id, f"fragments/{number}", body)


@asynccontextmanager
async def _to_fragline(server: Server, clip: Clip, count: int) -> _Uploads:
    async with AsyncClient(server.key, server.url) as client, connected(server) as link:
        file_ids = [(await client.create_fragmented_file("bench.mp4"))["id"] for _ in range(count)]
        for file_id in file_ids:
            await link.put(file_id, "init", clip.init)
        yield [partial(_put_fragments, clip, file_id) for file_id in file_ids]
        for file_id in file_ids:
            sizes = [each["byte_size"] async for each in client.iterate_file_fragments(file_id)]
            assert sum(sizes) == clip.fragment_bytes
        stored = b"".join([chunk async for chunk in client.download_content(file_ids[-1])])
        assert stored == b"".join(each.data for each in (clip.init, *clip.fragments))


@asynccontextmanager
async def _to_bare(server: Server, clip: Clip, count: int) -> _Uploads:
    before = set(server.data.iterdir())
    yield [partial(_put_fragments, clip, "file")] * count
    added = set(server.data.iterdir()) - before
    assert sum(each.stat().st_size for each in added) == count * clip.fragment_bytes


@asynccontextmanager
async def _to_minio(server: Server, clip: Clip, count: int) -> _Uploads:
    async def put_objects(number: int, link: Connection) -> None:
        for put in uploads[number]:
            await link.request("PUT", *put)

    uploads = signed_puts(server, clip.fragments, count)
    yield [partial(put_objects, number) for number in range(count)]
    folders = [(server.data / puts[0][0].lstrip("/")).parent for puts in uploads]
    stored = (sum(each.stat().st_size for each in folder.rglob("*.*")) for folder in folders)
    assert min(stored) >= clip.fragment_bytes


@asynccontextmanager
async def _to_tus(server: Server, clip: Clip, count: int) -> _Uploads:
    async def patch_fragments(path: str, link: Connection) -> None:
        offset = 0
        for body in clip.fragments:
            await link.request("PATCH", path, patch_headers(offset), body.data)
            offset += len(body.data)

    async with aiohttp.ClientSession() as session:
        urls = [await create_upload(session, server, clip.fragment_bytes) for _ in range(count)]
    yield [partial(patch_fragments, urlsplit(url).path) for url in urls]
    assert all(stored_file(server, url).stat().st_size == clip.fragment_bytes for url in urls)
