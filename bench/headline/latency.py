"""Milliseconds from starting to send a fragment until the endpoint has its window's request.

A fragment is 1 s of 1080p (1 MB), and windows are 1 s. With audio, a window is complete only with
the fragment after its own, and is timed from that one. The bare handler hashes, syncs and posts.
Fragments go to the two in turn, one at a time and 10 ms apart. 5 rounds of a minute's footage
each, after one to warm up. The p99 is of all rounds together.
"""

import asyncio
import time
from functools import partial
from itertools import chain
from statistics import median, quantiles

import orjson

from bench.harness.listener import Heard, listening
from bench.harness.media import full_hd, full_hd_without_audio
from bench.harness.model import CALLING_LOOPBACK, calling, open_with_run
from bench.harness.rows import Row
from bench.harness.sender import Body, Clip, Connection, connected
from bench.harness.servers import Server, serving
from fragline import AsyncClient

ROUNDS = 5
_PEER = "bare hash, sync and post"
_PAUSE_S = 0.01  # for what follows a request
_WINDOW_MS = 1000


async def measure() -> list[Row]:
    clips = {"video only": Clip.of(full_hd_without_audio()), "muxed": Clip.of(full_hd(1))}
    heard, rows = asyncio.Queue[Heard](), []
    async with (
        listening(heard.put_nowait) as url,
        serving(*CALLING_LOOPBACK) as server,
        serving("bench.peers.bare_server", url) as bare,
        AsyncClient(server.key, server.url) as client,
    ):
        steps = {"model": calling((await client.create_pipeline_endpoint(url))["id"])}
        pipeline_id = (await client.create_pipeline("latency", {"steps": steps}))["id"]
        for kind, clip in clips.items():
            rounds = []
            for _ in range(1 + ROUNDS):
                file_id, _ = await open_with_run(client, pipeline_id)
                rounds.append(await _round(server, bare, file_id, clip, heard))
            ours, theirs = zip(*rounds[1:], strict=True)
            row = partial(Row, unit="ms", peer=_PEER, sense="within")
            middle = partial(row, ours=[*map(median, ours)], theirs=[*map(median, theirs)])
            rows += [
                middle(f"Fragment to endpoint, {kind}, median", target=6, goal=2),
                row(f"Fragment to endpoint, {kind}, p99", ours=[_p99(ours)], theirs=[_p99(theirs)]),
            ]
    return rows


def _p99(rounds: tuple[list[float], ...]) -> float:
    return quantiles(chain(*rounds), n=100)[98]


async def _round(
    server: Server, bare: Server, file_id: str, clip: Clip, heard: asyncio.Queue[Heard]
) -> tuple[list[float], list[float]]:
    async def send(link: Connection, number: int, body: Body) -> tuple[float, bytes]:
        await asyncio.sleep(_PAUSE_S)
        assert heard.empty()
        return time.perf_counter(), await link.put(file_id, f"fragments/{number}", body)

    async def ms_until(window: int, sent_s: float) -> float:
        request = await asyncio.wait_for(heard.get(), 20)
        assert request[:2] == (file_id, window)
        return (request.at_s - sent_s) * 1000

    ours, theirs = list[float](), list[float]()
    async with connected(server) as to_ours, connected(bare) as to_bare:
        await to_ours.put(file_id, "init", clip.init)
        for number, body in enumerate(clip.fragments):
            sent_s, receipt = await send(to_ours, number, body)
            while len(ours) < orjson.loads(receipt)["watermark_ms"] // _WINDOW_MS:
                ours.append(await ms_until(len(ours), sent_s))
            sent_s, _ = await send(to_bare, number, body)
            theirs.append(await ms_until(number, sent_s))
    assert len(ours) >= len(theirs) - 1
    return ours, theirs
