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
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from bench.harness.listener import Heard, listening
from bench.harness.media import road
from bench.harness.model import CALLING_LOOPBACK, calling, open_with_run
from bench.harness.rows import Row
from bench.harness.sender import Clip, Connection, connected
from bench.harness.servers import Server, serving
from fragline import AsyncClient

HOLD_S, PROBE_S, OVERLOAD_S = 120, 10, 20
FRAGMENT_S = 2
LATE_S = 1.0
_OURS, _BARE = "Fragline", "bare hash, sync and post"
_FIRST_COUNT, _MOST_STREAMS = 800, 6400
_CALLS_AT_ONCE = 256
_DRAIN_S = 120


class _Outcome(NamedTuple):
    p99_s: float  # infinite if the trial was given up
    cpu_ms: float  # the server's, for each fragment
    peak_mb: float


@dataclass
class _Trial:
    expected_count: int
    gives_up: bool  # once the p99 can no longer be under the mark
    first_due_s: dict[str, float] = field(default_factory=dict)  # by file
    delays_s: dict[tuple[str, int], float] = field(default_factory=dict)
    late_count: int = 0
    is_over: asyncio.Event = field(default_factory=asyncio.Event)

    def note(self, heard: Heard) -> None:
        delay_s = heard.at_s - self.first_due_s[heard.file_id] - heard.window * FRAGMENT_S
        self.delays_s.setdefault((heard.file_id, heard.window), delay_s)
        self.late_count += delay_s >= LATE_S
        is_lost = self.gives_up and self.late_count > self.expected_count / 100
        if is_lost or len(self.delays_s) == self.expected_count:
            self.is_over.set()

    @property
    def p99_s(self) -> float:
        unheard = [math.inf] * (self.expected_count - len(self.delays_s))
        return sorted([*self.delays_s.values(), *unheard])[self.expected_count * 99 // 100]


async def measure() -> list[Row]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * _MOST_STREAMS), most_files))
    clip = Clip.of(road(1280, 720, 1_000_000, FRAGMENT_S, HOLD_S))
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
    return [Row("Live streams held", "streams", ours, _BARE, theirs, "times as much", 0.3, 0.7)]


def _next_count(held: int, lost: int) -> int | None:
    if not lost:
        return None if held >= _MOST_STREAMS else 2 * held or _FIRST_COUNT
    return (held + lost) // 2 if lost - held > max(1, held // 10) else None


async def _run(side: str, clip: Clip, count: int, length_s: int, gives_up: bool = True) -> _Outcome:
    """Any answer but a 2xx ends the benchmark."""
    clip = clip.first(length_s // FRAGMENT_S)
    trial = _Trial(count * len(clip.fragments), gives_up)

    async def stream(file_id: str, link: Connection) -> None:
        for number, body in enumerate(clip.fragments):
            due_s = trial.first_due_s[file_id] + number * FRAGMENT_S
            await asyncio.sleep(due_s - time.perf_counter())
            await link.put(file_id, f"fragments/{number}", body)

    async with (
        listening(trial.note) as url,
        (_fragline if side == _OURS else _bare)(url, clip, count) as (server, file_ids),
        AsyncExitStack() as stack,
    ):
        links = [await stack.enter_async_context(connected(server)) for _ in file_ids]
        await server.settle()
        os.sync()
        before_s, start_s, peak_mb = server.cpu_s(), time.perf_counter() + 0.5, 0.0
        trial.first_due_s = {f: start_s + n * FRAGMENT_S / count for n, f in enumerate(file_ids)}
        async with asyncio.TaskGroup() as group, asyncio.timeout(length_s + _DRAIN_S):
            senders = [
                group.create_task(stream(*each)) for each in zip(file_ids, links, strict=True)
            ]
            while not trial.is_over.is_set():
                peak_mb = max(peak_mb, server.process.memory_info().rss / 1e6)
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
    async with serving(*CALLING_LOOPBACK) as server, AsyncClient(server.key, server.url) as client:
        endpoint = await client.create_pipeline_endpoint(url, max_concurrency=_CALLS_AT_ONCE)
        windows = {"mode": "segment", "window_ms": FRAGMENT_S * 1000}
        steps = {"model": calling(endpoint["id"], granularity=windows)}
        pipeline_id = (await client.create_pipeline("live", {"steps": steps}))["id"]
        file_ids, unopened = [], iter(range(count))

        async def open_some() -> None:
            async with connected(server) as link:
                for _ in unopened:
                    file_id, _ = await open_with_run(client, pipeline_id)
                    await link.put(file_id, "init", clip.init)
                    file_ids.append(file_id)

        await asyncio.gather(*(open_some() for _ in range(16)))
        yield server, file_ids


@asynccontextmanager
async def _bare(url: str, _: Clip, count: int) -> AsyncIterator[tuple[Server, list[str]]]:
    async with serving("bench.peers.bare_server", url) as server:
        yield server, [str(number) for number in range(count)]
