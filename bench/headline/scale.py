"""What a fragment, a page and memory cost at 100,000 fragments and 10,000 runs, and at a tenth.

Two servers are filled through the API with video of 16 by 16 pixels. Half of the fragments are in
sealed files of 5, each with a run that has ended. The others are in 10 open files, each with a run
that calls an endpoint on every fragment's window. 7 rounds then alternate between the two. In
each, every open file gets 20 more fragments, and 9 kinds of page are read 10 times each.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from statistics import median

import orjson

from bench.harness.clips import speck
from bench.harness.listener import Heard, listening
from bench.harness.model import CALLING_LOOPBACK, calling, open_with_run
from bench.harness.rows import Row
from bench.harness.sender import Clip, Connection, connected
from bench.harness.servers import Server, serving
from fragline import AsyncClient

FRAGMENTS, RUNS, OPEN_FILES = 100_000, 10_000, 10
ROUNDS, FRAGMENTS_PER_ROUND, READS_PER_ROUND = 7, 20, 10
_SEALED_FRAGMENTS = FRAGMENTS // 2 // RUNS
_OPEN_FRAGMENTS = FRAGMENTS // 2 // OPEN_FILES
_FILLERS = 32


@dataclass
class _Filled:
    server: Server
    open_runs: dict[str, str]  # by file
    fragment_count: int  # in each open file
    costs: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    page_ms: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


async def measure() -> list[Row]:
    clip = Clip.of(speck(_OPEN_FRAGMENTS + ROUNDS * FRAGMENTS_PER_ROUND))
    heard = set[tuple[str, int]]()

    def note(request: Heard) -> None:
        heard.add(request[:2])

    async with (
        listening(note) as url,
        serving(*CALLING_LOOPBACK) as large_server,
        serving(*CALLING_LOOPBACK) as small_server,
    ):
        large, small = await asyncio.gather(
            _fill(large_server, url, clip, 1), _fill(small_server, url, clip, 10)
        )
        for _ in range(ROUNDS):
            for filled in (large, small):
                await _round(filled, clip)
    assert len(heard) == FRAGMENTS * 11 // 10 + 2 * OPEN_FILES * ROUNDS * FRAGMENTS_PER_ROUND
    for page, times_ms in large.page_ms.items():
        print(f"{page}: {median(times_ms):.2f} ms, at a tenth {median(small.page_ms[page]):.2f}")
    return [
        Row(f"{what} at scale", unit, ours, "a tenth", small.costs[what, unit], "within", 1.2, 1)
        for (what, unit), ours in large.costs.items()
    ]


async def _fill(server: Server, url: str, clip: Clip, divisor: int) -> _Filled:
    async with AsyncClient(server.key, server.url) as client:
        endpoint = await client.create_pipeline_endpoint(url, max_concurrency=64)
        steps = {"model": calling(endpoint["id"])}
        pipeline_id = (await client.create_pipeline("scale", {"steps": steps}))["id"]

        async def add_file(link: Connection, fragment_count: int) -> tuple[str, str]:
            file_id, run_id = await open_with_run(client, pipeline_id)
            await link.put(file_id, "init", clip.init)
            await _send(link, file_id, clip, range(fragment_count))
            return file_id, run_id

        async def add_sealed(link: Connection) -> None:
            file_id, _ = await add_file(link, _SEALED_FRAGMENTS)
            count = orjson.dumps({"fragment_count": _SEALED_FRAGMENTS})
            await link.request("POST", f"/api/v1/files/{file_id}/seal", {}, count)

        async def add_open(link: Connection) -> None:
            file_id, run_id = await add_file(link, filled.fragment_count)
            filled.open_runs[file_id] = run_id

        filled = _Filled(server, {}, _OPEN_FRAGMENTS // divisor)
        jobs = iter([add_open] * OPEN_FILES + [add_sealed] * (RUNS // divisor - OPEN_FILES))
        await asyncio.gather(*(_work_off(server, jobs) for _ in range(_FILLERS)))
        await _work_off(server, iter([add_sealed] * OPEN_FILES))
        while len((await client.list_pipeline_runs(status="running"))["data"]) > OPEN_FILES:
            await server.settle()
    return filled


async def _work_off(
    server: Server, jobs: Iterator[Callable[[Connection], Awaitable[None]]]
) -> None:
    async with connected(server) as link:
        for job in jobs:
            await job(link)


async def _send(link: Connection, file_id: str, clip: Clip, numbers: range) -> None:
    for number in numbers:
        await link.put(file_id, f"fragments/{number}", clip.fragments[number])


async def _round(filled: _Filled, clip: Clip) -> None:
    server = filled.server
    numbers = range(filled.fragment_count, filled.fragment_count + FRAGMENTS_PER_ROUND)
    filled.fragment_count = numbers.stop
    async with connected(server) as link:
        await server.settle()
        before_s = server.cpu_s()
        for file_id in filled.open_runs:
            await _send(link, file_id, clip, numbers)
        await server.settle()
        cpu_ms = (server.cpu_s() - before_s) * 1000 / OPEN_FILES / FRAGMENTS_PER_ROUND
        filled.costs["A fragment and its window", "CPU ms"].append(cpu_ms)
        total_ms = 0.0
        for page, path in _pages(*next(iter(filled.open_runs.items()))).items():
            times_ms = [await _read_ms(link, path) for _ in range(READS_PER_ROUND)]
            filled.page_ms[page].append(median(times_ms))
            total_ms += median(times_ms)
    filled.costs["A page read", "ms"].append(total_ms / len(filled.page_ms))
    filled.costs["The server's memory", "MB"].append(server.resident_mb()[0])


def _pages(file_id: str, run_id: str) -> dict[str, str]:
    return {
        "files": "/files",
        "open files": "/files?status=receiving",
        "a file": f"/files/{file_id}",
        "its fragments": f"/files/{file_id}/fragments?limit=100",
        "runs": "/pipeline-runs",
        "open runs": "/pipeline-runs?status=running",
        "a file's runs": f"/pipeline-runs?file_id={file_id}",
        "a run": f"/pipeline-runs/{run_id}",
        "its windows": f"/pipeline-runs/{run_id}/windows/model?limit=100",
    }


async def _read_ms(link: Connection, path: str) -> float:
    started_s = time.perf_counter()
    await link.request("GET", f"/api/v1{path}", {})
    return (time.perf_counter() - started_s) * 1000
