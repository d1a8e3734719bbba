"""Megabytes a second taken in, as 8 uploads at once of 30 real fragments of 2 MB each.

Fragline: every role in one process. It authenticates, hashes, verifies, syncs and commits.
Peer: bench/bare_server.py, which hashes and syncs in one hop to a thread.
The sender shares the machine. Medians of 7 rounds that alternate, after one to warm each up.
"""

import asyncio
import os
import time
from statistics import median

import aiohttp

from bench.media import full_hd, init_and_fragments
from bench.servers import FRAGLINE, Server, put_headers, serving
from fragline import AsyncClient

ROUNDS = 7
UPLOADS = 8


async def measure() -> None:
    init, fragments = init_and_fragments(full_hd(keyframe_every_s=2))
    bodies = {"init": init} | {f"fragments/{n}": body for n, body in enumerate(fragments)}
    ours, theirs = [], []
    async with (
        serving(*FRAGLINE) as server,
        serving("bench.bare_server") as peer,
        AsyncClient(server.key, server.url) as client,
    ):
        for _ in range(1 + ROUNDS):
            files = [await client.create_fragmented_file("bench.mp4") for _ in range(UPLOADS)]
            ours.append(await _megabytes_per_s(server, [file["id"] for file in files], bodies))
            theirs.append(await _megabytes_per_s(peer, ["file"] * UPLOADS, bodies))
    del ours[0], theirs[0]
    ratios = ", ".join(f"{our / their:.2f}" for our, their in zip(ours, theirs, strict=True))
    print(
        f"Fragline {median(ours):.0f} MB/s, bare handler {median(theirs):.0f} MB/s: "
        f"{median(ours) / median(theirs):.2f} of it (by round: {ratios})"
    )


async def _megabytes_per_s(server: Server, file_ids: list[str], bodies: dict[str, bytes]) -> float:
    headers = {path: put_headers(server.key, body) for path, body in bodies.items()}

    async def upload(file_id: str) -> None:
        async with aiohttp.ClientSession(server.url, raise_for_status=True) as session:
            for path, body in bodies.items():
                url, data = f"/api/v1/files/{file_id}/{path}", memoryview(body)
                async with session.put(url, data=data, headers=headers[path]) as response:
                    await response.read()

    os.sync()  # so that no round pays for the one before
    started_s = time.perf_counter()
    await asyncio.gather(*map(upload, file_ids))
    return len(file_ids) * sum(map(len, bodies.values())) / 1e6 / (time.perf_counter() - started_s)
