"""Live streams held for 2 minutes, with p99 under 1 s from a fragment's being due to its request.

A stream is 1 Mb/s of 720p in 2 s fragments, on a connection of its own, with an endpoint on each
2 s window. The streams' fragments are spread evenly over the 2 s. The sender and the endpoint
share the machine. The bare handler hashes, syncs and posts. Each trial has a new server. Trials of
10 s, in turn for the two, narrow the count to within a tenth. Then it must hold for 2 minutes, and
falls by a tenth until it does. Last, Fragline gets twice its count for 20 s, to show overload.
"""

import asyncio
import math
import os
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from bench.harness.listener import listening
from bench.harness.live import FRAGMENT_S, LATE_S, Trial, live_clip, open_streams
from bench.harness.model import CALLING_LOOPBACK
from bench.harness.rows import Row
from bench.harness.sender import Clip, connected
from bench.harness.servers import Server, serving

HOLD_S, PROBE_S, OVERLOAD_S = 120, 10, 20
_OURS, _BARE = "Fragline", "bare hash, sync and post"
_FIRST_COUNT, _MOST_STREAMS = 800, 6400
_DRAIN_S = 120


class _Outcome(NamedTuple):
    p99_s: float  # infinite if the trial was given up
    cpu_ms: float  # the server's, for each fragment
    peak_mb: float


async def measure() -> list[Row]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * _MOST_STREAMS), most_files))
    clip = live_clip()
    bounds = dict.fromkeys((_OURS, _BARE), (0, 0))  # the most that held, the fewest that did not
    while wanted := {side: count for side in bounds if (count := _next_count(*bounds[side]))}:
        for side, count in wanted.items():
            held, lost = bounds[side]
            holds = (await _run(side, clip, count, PROBE_S)).p99_s < LATE_S
            bounds[side] = (count, lost) if holds else (held, count)
    counts = {side: held for side, (held, _) in bounds.items()}
    for side in counts:
        while counts[side] and (await _run(side, clip, counts[side], HOLD_S)).p99_s >= LATE_S:
            counts[side] = counts[side] * 9 // 10
    if counts[_OURS]:
        overload = await _run(_OURS, clip, 2 * counts[_OURS], OVERLOAD_S, gives_up=False)
        assert overload.p99_s < math.inf
    ours, theirs = [counts[_OURS]], [counts[_BARE]]
    return [Row("Live streams held", "streams", ours, _BARE, theirs, "times as much", 0.55, 0.8)]


def _next_count(held: int, lost: int) -> int | None:
    if not lost:
        return None if held >= _MOST_STREAMS else 2 * held or _FIRST_COUNT
    return (held + lost) // 2 if lost - held > max(1, held // 10) else None


async def _run(side: str, clip: Clip, count: int, length_s: int, gives_up: bool = True) -> _Outcome:
    """Any answer but a 2xx ends the benchmark."""
    clip = clip.first(length_s // FRAGMENT_S)
    trial = Trial(count * len(clip.fragments), gives_up)

    async with (
        listening(trial.note) as url,
        (_fragline if side == _OURS else _bare)(url, clip, count) as (server, file_ids),
        AsyncExitStack() as stack,
    ):
        links = [await stack.enter_async_context(connected(server)) for _ in file_ids]
        await server.settle()
        os.sync()
        before_s, peak_mb, processes = server.cpu_s(), 0.0, server.with_children()
        trial.start_soon(file_ids)
        async with asyncio.TaskGroup() as group, asyncio.timeout(length_s + _DRAIN_S):
            senders = [
                group.create_task(trial.stream(clip, *each))
                for each in zip(file_ids, links, strict=True)
            ]
            while not trial.is_over.is_set():
                peak_mb = max(peak_mb, sum(each.memory_info().rss for each in processes) / 1e6)
                await asyncio.sleep(0.1)
            for sender in senders:
                sender.cancel()
        cpu_ms = (server.cpu_s() - before_s) * 1000 / len(trial.delays_s)
        outcome = _Outcome(trial.p99_s, cpu_ms, peak_mb)
    told = f"p99 {outcome.p99_s * 1000:.0f} ms" if outcome.p99_s < math.inf else "fell behind"
    costs = f"{cpu_ms:.2f} CPU ms a fragment, {peak_mb:.0f} MB at most"
    print(f"{side}: {count} streams for {length_s} s: {told}, {costs}", flush=True)
    return outcome


@asynccontextmanager
async def _fragline(url: str, clip: Clip, count: int) -> AsyncIterator[tuple[Server, list[str]]]:
    async with serving(*CALLING_LOOPBACK) as server:
        yield server, await open_streams(server, server, url, clip, count)


@asynccontextmanager
async def _bare(url: str, _: Clip, count: int) -> AsyncIterator[tuple[Server, list[str]]]:
    async with serving("bench.peers.bare_server", url) as server:
        yield server, [str(number) for number in range(count)]
