"""What a camera leaves on the disk, and what it costs to back that up.

A camera's hour is 3,600 fragments of 100 KB, with a frame taken from each in 1 s windows. All that
it adds to the media folder is counted, its own folder too. More such recordings then bring the
store to 20,000 fragments. `fragline backup` copies them to a new folder, in turn with `cp -r` and
`sha256sum` of the media folder. 3 rounds.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import orjson

from bench.harness.media import FOLDER, cpu_s_and_output, in_100_kb_fragments, looped
from bench.harness.model import each_second, open_with_run
from bench.harness.rows import Row
from bench.harness.sender import Clip, connected
from bench.harness.servers import FRAGLINE, Server, serving
from bench.harness.video_runs import check_run
from fragline import AsyncClient

HOUR_S, FRAGMENTS, ROUNDS = 3600, 20_000, 3


async def measure() -> list[Row]:
    hour = Clip.of(looped(in_100_kb_fragments(), HOUR_S))
    async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
        steps = {"steps": {"frames": each_second("sample_frames")}}
        pipeline_id = (await client.create_pipeline("hour", steps))["id"]
        before_count = _entry_count(server.data / "media")
        file_id, run_id = await open_with_run(client, pipeline_id)
        await _send(server, client, file_id, hour)
        async for _ in client.watch_pipeline_run(run_id):
            pass
        await check_run(client, run_id, HOUR_S, "frames")
        added_count = _entry_count(server.data / "media") - before_count

        async def send_another(count: int) -> None:
            file = await client.create_fragmented_file("bench.mp4")
            await _send(server, client, file["id"], hour.first(count))

        starts = range(HOUR_S, FRAGMENTS, HOUR_S)
        await asyncio.gather(*(send_another(min(HOUR_S, FRAGMENTS - each)) for each in starts))
        await server.settle()
        rounds = [await asyncio.to_thread(_backup_cpu_s, server.data) for _ in range(ROUNDS)]
    ours_s, theirs_s = zip(*rounds, strict=True)
    backup = f"Backup of {FRAGMENTS:,} fragments"
    return [
        Row("A camera's hour on the disk", "files", [added_count], "", [], "at most", 20),
        Row(backup, "CPU s", ours_s, "cp -r and sha256sum", theirs_s, "within", 2, 1.2),
    ]


def _entry_count(folder: Path) -> int:
    return len(list(folder.rglob("*")))


async def _send(server: Server, client: AsyncClient, file_id: str, clip: Clip) -> None:
    async with connected(server) as link:
        await link.put(file_id, "init", clip.init)
        for number, body in enumerate(clip.fragments):
            await link.put(file_id, f"fragments/{number}", body)
    await client.seal_file(file_id, len(clip.fragments))


def _backup_cpu_s(data: Path) -> tuple[float, float]:
    """Fragline's, and the peers'."""
    stored = [path for path in (data / "media").rglob("*") if path.is_file()]
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        backup = (sys.executable, "-m", "fragline", "backup", "--json", "--data", data)
        ours_s, said = cpu_s_and_output([*backup, Path(folder, "ours")])
        copying_s, _ = cpu_s_and_output(["cp", "-r", data / "media", Path(folder, "theirs")])
        hashing_s, _ = cpu_s_and_output(["sha256sum", *stored])
    assert orjson.loads(said)["byte_count"] > 0.999 * sum(path.stat().st_size for path in stored)
    return ours_s, copying_s + hashing_s
