"""What a clip, a day's coverage and an idle fleet cost.

The clip is 40 s across two one-minute files of 1080p30 at 8 Mb/s with AAC and a keyframe every 2 s,
and both its ends are between keyframes. Its CPU is that of the server and its decoder processes.
The peer is ffmpeg's exact cut of the same span, with the encoder's settings that Fragline uses.
For coverage, two servers hold a month and a year of two cameras' one-minute files, 8 hours a day.
The idle devices each report a card and then wait for requests, as sync does. One more is a real
`fragline sync` behind a relay that counts its bytes.
"""

import asyncio
import os
import re
import resource
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import aiohttp
from yarl import URL

from api.server.backends import visited_store
from api.server.settings import embedded_settings
from bench.details.recordings import recording
from bench.harness.rows import Row
from bench.harness.servers import FRAGLINE, Server, serving
from fragline import AsyncClient
from fragline.sync.agent import WAIT_S
from fragline.sync.reporter import REPORT_EVERY_S
from fragline.sync.syncer import LOSS_CHECK_S
from stepruntime.render.encoders import CRF, PRESET
from store.database import Reader, Transaction
from store.database.schema import files, orgs
from store.files.new_files import NewFile, insert_file
from store.ids import new_id

ROUNDS, COVERAGE_ROUNDS, DEVICES = 3, 9, 1000
_START = datetime(2026, 3, 1, 8, tzinfo=UTC)
_FROM_S, _LENGTH_S, _MINUTES_A_DAY = 35.1, 40, 480
_MONTH_S = 31 * 86_400
# Two packets and their acknowledgements over IPv6, and TLS around each of the two.
_EXCHANGE_BYTES = 4 * 72 + 2 * 22
_KINDS = {
    "beat": rb"GET \S*/requests",
    "report": rb"POST \S*/cards/",
    "check": rb"GET \S*/files/[\w-]+ ",
    "other": rb"[A-Z]+ /api/",
}


async def measure() -> list[Row]:
    return [await _clip(), await _coverage(), *await _idling()]


async def _clip() -> Row:
    path, ours, theirs = recording("MP4", 1), [], []
    async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
        for minute in range(2):
            await client.upload_fragmented(
                path, stream="a", recorded_at=_START + timedelta(minutes=minute)
            )
        for _ in range(ROUNDS):
            await server.settle()
            before_s = server.cpu_s()
            span = (_START + timedelta(seconds=_FROM_S + each) for each in (0, _LENGTH_S))
            clip = await client.wait_for_clip((await client.create_clip("a", *span))["id"])
            await server.settle()
            ours.append(server.cpu_s() - before_s)
            file = await client.get_file(clip["files"][0]["file_id"] or "")
            assert round((file["duration_ms"] or 0) / 1000) == _LENGTH_S, file
            theirs.append(await _ffmpeg_cpu_s(path))
    return Row("A 40 s clip of 1080p", "CPU s", ours, "ffmpeg", theirs, "times less", 5)


async def _ffmpeg_cpu_s(path: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    inputs = ("-ss", _FROM_S, "-i", path, "-t", _FROM_S + _LENGTH_S - 60, "-i", path)
    joining = ("-filter_complex", "[0:v][0:a][1:v][1:a]concat=v=1:a=1")
    coding = ("-c:v", "libx264", "-preset", PRESET, "-crf", CRF, "-f", "mp4", "-y", os.devnull)
    process = await asyncio.create_subprocess_exec(
        "ffmpeg", "-v", "error", "-nostdin", *map(str, (*inputs, *joining, *coding))
    )
    assert await process.wait() == 0
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


async def _coverage() -> Row:
    times_ms: dict[int, list[float]] = {365: [], 30: []}
    async with serving(*FRAGLINE) as large, serving(*FRAGLINE) as small:
        servers = dict(zip(times_ms, (large, small), strict=True))
        for day_count, server in servers.items():
            async with visited_store(embedded_settings(server.data)) as store:
                org_id = await store.database.read(Reader.value, orgs.select())
                for day in range(-day_count // 2, day_count // 2):
                    await store.database.write(_add_day, org_id, day)
        for _ in range(COVERAGE_ROUNDS):
            for day_count, server in servers.items():
                times_ms[day_count].append(await _coverage_ms(server))
    return Row(
        "A day's coverage in a year", "ms", times_ms[365], "in a month", times_ms[30], "within", 1.2
    )


def _add_day(tx: Transaction, org_id: str, day: int) -> None:
    track = {"track_id": 1, "type": "video", "codec": "h264", "duration_ms": 60_000}
    for minute in range(_MINUTES_A_DAY):
        start_ms = round((_START + timedelta(days=day, minutes=minute)).timestamp() * 1000)
        for camera in ("front", "rear"):
            file = insert_file(
                tx, org_id, new_id(), NewFile("a.mp4", "a", None, start_ms, camera=camera)
            )
            ended = {"duration_ms": 60_000, "recorded_until_ms": start_ms + 60_000}
            tx.update(files, file.id, status="ready", tracks=[track], **ended)


async def _coverage_ms(server: Server) -> float:
    times_ms, midnight = [], _START.replace(hour=0)
    async with AsyncClient(server.key, server.url) as client:
        for _ in range(5):
            started_s = time.perf_counter()
            found = await client.get_stream_coverage("a", midnight, midnight + timedelta(days=1))
            times_ms.append((time.perf_counter() - started_s) * 1000)
            assert [len(each["on_server"]) for each in found["cameras"]] == [1, 1]
    return median(times_ms)


async def _idling() -> list[Row]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    async with serving(*FRAGLINE) as server:
        headers, connector = (
            {"Authorization": f"Bearer {server.key}"},
            aiohttp.TCPConnector(limit=0),
        )
        async with aiohttp.ClientSession(
            server.url, headers=headers, connector=connector
        ) as session:
            devices = [asyncio.create_task(_idle(session, number)) for number in range(DEVICES)]
            sync = asyncio.create_task(_month_mb(server))
            await asyncio.sleep(WAIT_S + 5)
            before_s, started_s = server.cpu_s(), time.monotonic()
            await asyncio.sleep(WAIT_S * 2)
            cores = (server.cpu_s() - before_s) / (time.monotonic() - started_s)
            assert not any(each.done() for each in devices)
            for each in devices:
                each.cancel()
            month_mb = await sync
    return [
        Row(f"{DEVICES} idle devices", "cores", [cores], "one core", [1], "within", 0.1),
        Row("An idle device's month", "MB", [month_mb], "its allowance", [50], "within", 1),
    ]


async def _idle(session: aiohttp.ClientSession, number: int) -> None:
    await asyncio.sleep(WAIT_S * number / DEVICES)
    card, due_s = f"/api/v1/streams/truck-{number}/cards/sd", REPORT_EVERY_S * number / DEVICES
    is_due = True
    while True:
        if is_due:
            async with session.post(card, json={"listing": "1"}, raise_for_status=True) as reply:
                version = (await reply.json())["version"]
        async with session.get(f"{card}/requests?after={version}") as reply:
            assert reply.status == 204
        is_due, due_s = due_s < WAIT_S, (due_s - WAIT_S) % REPORT_EVERY_S


async def _month_mb(server: Server) -> float:
    """Return what a month of a real sync's heartbeats, reports and checks would come to."""
    sizes: dict[str, list[int]] = {}  # by the kind of request, of each with its answer
    target = URL(server.url)

    async def relay(near: asyncio.StreamReader, back: asyncio.StreamWriter) -> None:
        far, onward = await asyncio.open_connection(target.host, target.port)
        counted: list[int] = []

        async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            nonlocal counted
            while chunk := await reader.read(1 << 16):
                if kind := next((k for k, mark in _KINDS.items() if re.match(mark, chunk)), None):
                    (counted := sizes.setdefault(kind, [])).append(_EXCHANGE_BYTES)
                if counted:
                    counted[-1] += len(chunk)
                writer.write(chunk)
            writer.close()

        with suppress(ConnectionError, asyncio.CancelledError):
            await asyncio.gather(pump(near, onward), pump(far, back))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as relaying:
        host = f"http://127.0.0.1:{relaying.sockets[0].getsockname()[1]}"
        with tempfile.TemporaryDirectory() as card:
            await asyncio.to_thread(Path(card, "a.mp4").symlink_to, recording("MP4", 1))
            options = ("sync", card, "--stream", "truck-1182", "--state", f"{card}/.state")
            variables = os.environ | {"FRAGLINE_HOST": host, "FRAGLINE_TOKEN": server.key}
            sync = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "fragline", *options, env=variables
            )
            await asyncio.sleep(WAIT_S * 3)
            sync.terminate()
            await sync.wait()
    # The last of each kind that was answered. A report and a check get two packets more.
    beat, report, check = sizes["beat"][-2], sizes["report"][-1], sizes["check"][-1]
    others = (report + 144) / REPORT_EVERY_S + (check + 144) / LOSS_CHECK_S
    return (beat / WAIT_S + others) * _MONTH_S / 1e6
