"""What a page of findings costs as they grow, and what indexing them costs the windows.

Pages: two servers on SQLite, with 100,000 and 1,000,000 findings of ten trucks, which real runs
made. Each search asks for 50, and is timed at the client 40 times, on the two servers in turn.
Windows: 16 runs at once of 300 windows each, whose endpoint reports one annotation or none.
3 rounds alternate, after one to warm up.
"""

import asyncio
import io
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
from aiohttp import web

from bench.harness import functions
from bench.harness.clips import silence
from bench.harness.model import CALLING_LOOPBACK, calling, model_url, upload_copies
from bench.harness.rows import Row
from bench.harness.servers import FRAGLINE, serving
from bench.harness.video_runs import in_windows
from fragline import AsyncClient

_START = datetime(2026, 3, 1, tzinfo=UTC)
_TRUCKS, _LENGTH_S, _IN_A_FILE = 10, 300, 10_000
_SEARCHES: dict[str, dict[str, Any]] = {
    "no filter": {},
    "a rare kind": {"kind": "impact"},
    "one truck's first day": {"stream": "truck-3", "to": _START + timedelta(days=1)},
    "a label, and high confidence": {"label": "near", "min_confidence": 0.95},
    "a word": {"text": "word7"},
}


async def measure() -> list[Row]:
    return [*await _pages(), await _windows()]


@asynccontextmanager
async def _holding(count: int) -> AsyncIterator[AsyncClient]:
    step = in_windows("python", 30_000, function="find", params={"count": _IN_A_FILE // 10})
    content = silence(_LENGTH_S).read_bytes()
    async with (
        serving(*FRAGLINE, "--steps", functions.__file__) as server,
        AsyncClient(server.key, server.url) as client,
    ):
        pipeline = await client.create_pipeline("find", {"steps": {"find": step}})
        for number in range(count // _IN_A_FILE):
            day, truck = divmod(number, _TRUCKS)
            facts: dict[str, Any] = {"stream": f"truck-{truck}", "filename": "a.mp4"}
            await client.upload_fragmented(
                io.BytesIO(content), recorded_at=_START + timedelta(days=day), **facts
            )
        started_s = time.perf_counter()
        batch = await client.create_pipeline_batch(pipeline["id"], stream="*", max_in_flight=4)
        batch = await client.wait_for_pipeline_batch(batch["id"])
        assert batch["succeeded_count"] == count // _IN_A_FILE
        print(f"{count} findings took {time.perf_counter() - started_s:.0f} s to make and index.")
        yield client


async def _pages() -> list[Row]:
    rows = []
    async with _holding(100_000) as few, _holding(1_000_000) as many:
        for name, filters in _SEARCHES.items():
            times_ms: dict[AsyncClient, list[float]] = {few: [], many: []}
            for client in (few, many) * 40:
                started_s = time.perf_counter()
                assert len((await client.list_findings(**filters))["data"]) == 50
                times_ms[client].append((time.perf_counter() - started_s) * 1000)
            what = f"A page of a million findings, {name}"
            rows.append(Row(what, "ms", times_ms[many], "100,000", times_ms[few], "within", 1.2))
    return rows


async def _windows() -> Row:
    async def answer(request: web.Request) -> web.Response:
        asked = orjson.loads(await request.read())
        at_ms = asked["window"]["start_ms"]
        found = {"kind": "person", "start_ms": at_ms, "end_ms": at_ms, "confidence": 0.9}
        return web.json_response({"annotations": [found] * (asked["step_key"] == "one")})

    rates: dict[str, list[float]] = {"one": [], "none": []}
    async with (
        serving(*CALLING_LOOPBACK) as server,
        AsyncClient(server.key, server.url) as client,
        model_url(answer) as url,
    ):
        endpoint_id = (await client.create_pipeline_endpoint(url, max_concurrency=128))["id"]
        file_ids = await upload_copies(client, silence(_LENGTH_S), 16)
        made = {
            k: await client.create_pipeline(k, {"steps": {k: calling(endpoint_id)}}) for k in rates
        }
        for key in [*rates] * 4:
            await server.settle()
            started_s = time.perf_counter()
            for run in [await client.create_pipeline_run(made[key]["id"], f) for f in file_ids]:
                while not (run := await client.get_pipeline_run(run["id"]))["completed_at"]:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                assert run["status"] == "succeeded"
            rates[key].append(len(file_ids) * _LENGTH_S / (time.perf_counter() - started_s))
    what = "Windows recorded with a finding each"
    return Row(
        what, "a second", rates["one"][1:], "with none", rates["none"][1:], "times as much", 0.85
    )
