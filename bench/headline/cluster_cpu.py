"""The cluster's CPU milliseconds for a fragment and its window, beside the release at 6c68768.

Each role has a process, on the Kafka, PostgreSQL and MinIO of `make services-up`, and all eight are
counted. 100 streams send 1 Mb/s in 2 s fragments, with an endpoint on each 2 s window. After 8 s to
warm up come 3 rounds of 8 s. Fragline goes first, so it has the colder services.
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import asyncpg

from bench.harness.listener import listening
from bench.harness.live import FRAGMENT_S, Trial, live_clip, open_streams
from bench.harness.media import FOLDER
from bench.harness.model import CALLING_LOOPBACK
from bench.harness.rows import Row
from bench.harness.sender import connected
from bench.harness.servers import ROLES, cpu_s_of, running
from services.daemons import daemons_of
from services.scratch import scratch_installation
from services.site import Site

STREAMS, ROUNDS, ROUND_S = 100, 3, 8
RELEASE = "6c68768"
_COMMITS = "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()"


async def measure() -> list[Row]:
    ours_ms, theirs_ms = list[float](), list[float]()
    if site := Site.load():
        ours_ms = await costs_ms(site, "Fragline", {}, STREAMS)
        if code := _release():
            theirs_ms = await costs_ms(site, RELEASE, {"PYTHONPATH": str(code)}, STREAMS)
    what = f"The cluster's fragment and window at {STREAMS} streams"
    return [Row(what, "CPU ms", ours_ms, RELEASE, theirs_ms, "within", 0.4, 0.2)]


def _release() -> Path | None:
    """Its code, if the checkout has the history."""
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=FOLDER.parents[1], capture_output=True
    )
    if archive.returncode:
        return None
    (folder := FOLDER / RELEASE).mkdir(exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


async def costs_ms(site: Site, name: str, more: Mapping[str, str], count: int) -> list[float]:
    clip = live_clip().first((ROUNDS + 1) * ROUND_S // FRAGMENT_S + 1)
    trial = Trial(count * len(clip.fragments), gives_up=False)
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        variables = {**await enter(scratch_installation(site)), **more}
        command = (sys.executable, "-P", "-m", *CALLING_LOOPBACK, "--role")
        servers = {
            role: await enter(running(*command, role, variables=variables)) for role in ROLES
        }
        api, url = servers["api"], await enter(listening(trial.note))
        ingest = replace(servers["ingest"], key=api.key)
        file_ids = await open_streams(api, ingest, url, clip, count)
        links = [await enter(connected(ingest)) for _ in file_ids]
        database = await asyncpg.connect(variables["FRAGLINE_DATABASE_URL"])
        stack.push_async_callback(database.close)
        daemons, readings = daemons_of(site), []
        os.sync()
        trial.start_soon(file_ids)
        async with asyncio.timeout(300), asyncio.TaskGroup() as group:
            for each in zip(file_ids, links, strict=True):
                group.create_task(trial.stream(clip, *each))
            for _ in range(ROUNDS + 1):
                await asyncio.sleep(ROUND_S)
                spent_s = {role: server.cpu_s() for role, server in servers.items()}
                spent_s |= {name: cpu_s_of(daemon.family()) for name, daemon in daemons.items()}
                readings.append((len(trial.delays_s), spent_s, await database.fetchval(_COMMITS)))
            await trial.is_over.wait()
    (first_count, first_s, first_commits), (last_count, last_s, commits) = readings[0], readings[-1]
    each_ms = (
        f"{n} {(last_s[n] - s) * 1000 / (last_count - first_count):.1f}" for n, s in first_s.items()
    )
    print(f"{name}, CPU ms: {', '.join(each_ms)}")
    print(f"  {(commits - first_commits) / ROUNDS / ROUND_S:.0f} transactions a second, with reads")
    print(f"  A window reaches its endpoint in a median of {median(trial.delays_s.values()):.3f} s")
    return [
        (sum(after_s.values()) - sum(before_s.values())) * 1000 / (after - before)
        for (before, before_s, _), (after, after_s, _) in pairwise(readings)
    ]
