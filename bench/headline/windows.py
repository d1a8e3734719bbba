"""Windows scheduled and durably recorded a second, with a step that does nothing.

Fragline: 16 runs at once, each of 300 windows of `sample_frames` on a stored file with no video,
with FRAGLINE_WORKERS=16. It is timed from creating the runs until all have ended. DBOS: 16
workflows at once, each of 300 steps. SQLite has a write-ahead log and syncs each commit, for both.
PostgreSQL is that of `make services-up`, with no Kafka. 3 rounds alternate, after one to warm up.
"""

import asyncio
import secrets
import sys
import tempfile
import time
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from bench.harness.clips import silence
from bench.harness.media import FOLDER
from bench.harness.model import each_second, upload_copies
from bench.harness.rows import Row
from bench.harness.servers import FRAGLINE, serving
from bench.peers.programs import PEERS
from fragline import AsyncClient
from services.scratch import scratch_database
from services.site import Site

ROUNDS, RUNS, WINDOWS_EACH = 3, 16, 300
_DBOS_PYTHON = PEERS / "dbos" / "bin" / "python"


async def measure() -> list[Row]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        on_sqlite = _row("SQLite", *await _compare("", f"sqlite:///{folder}/dbos.sqlite"))
    if (site := Site.load()) is None:
        print("PostgreSQL is not measured: it needs make services-up.")
        return [on_sqlite, _row("PostgreSQL", [], [])]
    async with scratch_database(site) as ours, scratch_database(site) as theirs:
        rates = await _compare(site.database_url(ours), site.database_url(theirs))
    return [on_sqlite, _row("PostgreSQL", *rates)]


def _row(database: str, ours: list[float], theirs: list[float]) -> Row:
    what = f"Windows recorded on {database}"
    return Row(what, "a second", ours, "DBOS steps", theirs, "times as much", target=2, goal=5)


async def _compare(our_url: str, their_url: str) -> tuple[list[float], list[float]]:
    variables = {"FRAGLINE_WORKERS": str(RUNS), "FRAGLINE_DATABASE_URL": our_url}
    variables["FRAGLINE_SECRET_KEY"] = secrets.token_urlsafe(32)
    ours, theirs = [], []
    async with (
        serving(*FRAGLINE, variables=variables) as server,
        AsyncClient(server.key, server.url) as client,
        _dbos(their_url) as dbos_s,
    ):
        file_ids = await upload_copies(client, silence(WINDOWS_EACH), RUNS)
        steps = {"nothing": each_second("sample_frames")}
        pipeline_id = (await client.create_pipeline("nothing", {"steps": steps}))["id"]
        for _ in range(1 + ROUNDS):
            await server.settle()
            ours.append(RUNS * WINDOWS_EACH / await _fragline_s(client, pipeline_id, file_ids))
            await server.settle()
            if dbos_s:
                theirs.append(RUNS * WINDOWS_EACH / await dbos_s())
    return ours[1:], theirs[1:]


async def _fragline_s(client: AsyncClient, pipeline_id: str, file_ids: list[str]) -> float:
    started_s = time.perf_counter()
    runs = await asyncio.gather(*(client.create_pipeline_run(pipeline_id, f) for f in file_ids))
    run_ids = [run["id"] for run in runs]
    for run_id in run_ids:
        # Following the run's events would cost both sides more than its windows do.
        while not (await client.get_pipeline_run(run_id))["completed_at"]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    elapsed_s = time.perf_counter() - started_s
    for run_id in run_ids:
        windows = client.iterate_pipeline_run_windows(run_id, "nothing")
        assert [each["status"] async for each in windows] == ["succeeded"] * WINDOWS_EACH
    return elapsed_s


@asynccontextmanager
async def _dbos(url: str) -> AsyncIterator[Callable[[], Awaitable[float]] | None]:
    """Gives what times one round."""
    if not _DBOS_PYTHON.exists():
        yield None
        return
    script = Path(__file__).parents[1] / "peers" / "dbos_steps.py"
    process = await asyncio.create_subprocess_exec(
        _DBOS_PYTHON, "-P", script, url, str(RUNS), stdin=PIPE, stdout=PIPE
    )
    orders, answers = process.stdin, process.stdout
    assert orders
    assert answers

    async def round_s() -> float:
        orders.write(f"{RUNS} {WINDOWS_EACH}\n".encode())
        return float(await answers.readline())

    try:
        sys.stdout.write((await answers.readline()).decode())
        yield round_s
    finally:
        orders.close()
        await process.wait()
