"""Milliseconds from sending a fragment to a worker starting the task of the window that it ends.

Embedded: every role in one process. Cluster: each role in its own, on the Kafka, PostgreSQL and
MinIO of `make services-up`, all on this machine. A fragment is 1 s of 1080p (1 MB) and ends one
window. Each is sent once the window before has finished, to the two in turn. The start is the
moment when the worker's claim has committed. 300 windows each, after 20 to warm up.
"""

import asyncio
import re
import time
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from datetime import datetime
from statistics import median, quantiles

import aiohttp
import psutil

from bench.harness.media import full_hd, init_and_fragments
from bench.harness.servers import FRAGLINE, ROLES, Server, cpu_s_of, put_headers, serving
from fragline import AsyncClient
from services.daemons import daemons_of
from services.scratch import scratch_installation
from services.site import Site

WARM_UP = 20
WINDOWS = 300
_LOGGING = {"FRAGLINE_LOG_LEVEL": "debug"}
_STEP = {"type": "sample_frames", "granularity": {"mode": "segment", "window_ms": 1000}}


async def measure() -> None:
    site = Site.load()
    if site is None:
        print("Not measured: it needs make services-up.")
        return
    init, fragments = init_and_fragments(full_hd(keyframe_every_s=1))
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        one = await enter(serving(*FRAGLINE, variables=_LOGGING))
        variables = await enter(scratch_installation(site)) | _LOGGING
        servers = {
            role: await enter(serving(*FRAGLINE, "--role", role, variables=variables))
            for role in ROLES
        }
        api, ingest, worker = servers["api"], servers["ingest"], servers["worker"]
        probes = {
            "embedded": await enter(aclosing(_latencies_ms(one, one, one, init, fragments))),
            "cluster": await enter(aclosing(_latencies_ms(api, ingest, worker, init, fragments))),
        }
        families = {role: [server.process] for role, server in servers.items()}

        async def send(count: int) -> list[list[float]]:
            return [[await anext(each) for each in probes.values()] for _ in range(count)]

        await send(WARM_UP)
        before_s = _cpu_s(site, families)
        rounds = await send(WINDOWS)
        after_s = _cpu_s(site, families)
    medians = []
    for name, times_ms in zip(probes, zip(*rounds, strict=True), strict=True):
        medians.append(median(times_ms))
        print(f"{name}: median {medians[-1]:.1f} ms, p99 {quantiles(times_ms, n=100)[98]:.1f} ms")
    print(f"The cluster's median is {medians[1] / medians[0]:.1f} times the embedded one")
    spent = (f"{name} {(after_s[name] - s) * 1000 / WINDOWS:.0f}" for name, s in before_s.items())
    print(f"Its CPU ms for each fragment, without decoding: {', '.join(spent)}")


def _cpu_s(site: Site, of_roles: dict[str, list[psutil.Process]]) -> dict[str, float]:
    families = of_roles | {name: daemon.family() for name, daemon in daemons_of(site).items()}
    return {name: cpu_s_of(each) for name, each in families.items()}


async def _latencies_ms(
    api: Server, ingest: Server, worker: Server, init: bytes, fragments: list[bytes]
) -> AsyncGenerator[float, None]:
    async with (
        AsyncClient(api.key, api.url) as client,
        aiohttp.ClientSession(ingest.url, raise_for_status=True) as session,
    ):

        async def put(file_id: str, path: str, body: bytes) -> float:
            url, headers = f"/api/v1/files/{file_id}/{path}", put_headers(api.key, body)
            sent_s = time.time()
            async with session.put(url, data=memoryview(body), headers=headers):
                return sent_s

        pipeline = await client.create_pipeline("latency", {"steps": {"frames": _STEP}})
        while True:
            file_id = (await client.create_fragmented_file("bench.mp4"))["id"]
            run_id = (await client.create_pipeline_run(pipeline["id"], file_id))["id"]
            await put(file_id, "init", init)
            events = client.watch_pipeline_run(run_id)
            for number, body in enumerate(fragments):
                sent_s = await put(file_id, f"fragments/{number}", body)
                while (await anext(events))["topic"] != "pipeline_window.completed":
                    pass
                await asyncio.sleep(0.05)  # for its last events to be handled
                yield (_started_s(worker, run_id, number * 1000) - sent_s) * 1000
            await client.delete_file(file_id)


def _started_s(worker: Server, run_id: str, start_ms: int) -> float:
    line = rf"^(\S+ \S+) DEBUG Starting frames of run {run_id} at {start_ms} ms"
    (moment,) = re.findall(line, worker.log.read_text(), re.M)
    return datetime.fromisoformat(moment).timestamp() + 0.0005  # the log drops what is under a ms
