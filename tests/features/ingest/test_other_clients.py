"""Uploaders that know nothing of Fragline. Each has a window's result before it ends."""

import asyncio
import json
import re
import shlex
import shutil
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest
from tusclient.client import TusClient

from tests.support import boxes
from tests.support.api import segment, until
from tests.support.chaos import Chaos
from tests.support.media import clip, need, need_ffmpeg, packets, split
from tests.support.ways import stream_is

ROOT = Path(__file__).parents[3]
DATA = clip(audio=False)
HALF = len(split(DATA)[0] + b"".join(split(DATA)[1][:4]))


@pytest.fixture
async def pipeline(api):
    body = {"name": "triage", "definition": {"steps": {"frames": segment("sample_frames")}}}
    return (await api.post("/pipelines", body)).ok(201)["name"]


async def has_a_result_in_mid_upload(api):
    (run,) = await until(lambda: api.every("/pipeline-runs"))
    await api.some_outputs(run["id"], "frames", 1)
    assert (await api.file(run["file_id"]))["status"] == "receiving"
    return run


def documented_command(heading, api):
    need_ffmpeg()
    page = (ROOT / "docs/reference/live.md").read_text()
    command = re.search(rf"### {heading}\n.*?```sh\n(.*?)```", page, re.S)[1].replace("\\\n", "")
    return shlex.split(
        command.replace("$FRAGLINE_HOST", api.url).replace("$FRAGLINE_TOKEN", api.key)
    )


async def ffmpeg_running(command, folder):
    return await asyncio.create_subprocess_exec(*command, "-v", "error", stdin=PIPE, cwd=folder)


async def test_ffmpeg_pushes_a_file(api, pipeline, tmp_path):
    (tmp_path / "drive.mp4").write_bytes(data := clip(movflags="", x264="bframes=2"))
    process = await ffmpeg_running(documented_command("A file", api), tmp_path)
    run = await has_a_result_in_mid_upload(api)
    assert await process.wait() == 0
    await api.succeeded(run["id"])
    stored = await api.content(run["file_id"])
    assert all(packets(stored, kind) == packets(data, kind) for kind in ("video", "audio"))


async def test_ffmpeg_pushes_a_camera_until_it_is_told_to_stop(api, pipeline, tmp_path):
    process = await ffmpeg_running(documented_command("A USB camera", api), tmp_path)
    run = await has_a_result_in_mid_upload(api)
    await process.communicate(b"q")
    await api.succeeded(run["id"])
    file = await api.file(run["file_id"])
    assert ([track["codec"] for track in file["tracks"]], file["warnings"]) == (["h264", "aac"], [])


async def test_ffmpeg_relays_an_rtsp_source(api, pipeline, tmp_path, unused_tcp_port):
    """ffmpeg serves no RTSP, so here the source comes to it, over the same protocol."""
    (tmp_path / "a.mp4").write_bytes(clip(8, movflags=""))
    address, command = f"rtsp://127.0.0.1:{unused_tcp_port}/a", documented_command("RTSP", api)
    at = command.index("-i")
    command[at : at + 2] = ["-rtsp_flags", "listen", "-i", address]
    relay = await ffmpeg_running(command, tmp_path)

    async def play():
        source = f"ffmpeg -readrate 4 -i a.mp4 -c copy -f rtsp -rtsp_transport tcp {address}"
        return await (await ffmpeg_running(source.split(), tmp_path)).wait() == 0

    await until(play)
    await relay.wait()
    status = await stream_is(api, "gate-3", connected=False, error=None)
    await api.succeeded(status["run_id"])
    assert len(packets(await api.content(status["file_id"]), "video")) == 80


async def test_ffmpeg_gives_a_key_as_a_password_and_hears_of_a_wrong_one(api, tmp_path):
    need_ffmpeg()
    (tmp_path / "a.mp4").write_bytes(DATA)
    for password, status in (("wrong", 1), (api.key, 0)):
        url = api.url.replace("//", f"//cam:{password}@") + "/api/v1/ingest/cam"
        command = f"ffmpeg -i a.mp4 -c copy -movflags frag_keyframe -f mp4 -auth_type basic {url}"
        expecting = command.replace("-f mp4", "-f mp4 -send_expect_100 1").split()
        assert min(await (await ffmpeg_running(expecting, tmp_path)).wait(), 1) == status
    unasked = (
        command.replace("-auth_type basic", "").replace("/cam", "/other").replace("//other", "//c")
    )
    await (await ffmpeg_running(unasked.split(), tmp_path)).wait()
    for stream in ("cam", "other"):
        await stream_is(api, stream, watermark_ms=6000, connected=False)


async def tus_js_client(url, key, metadata, *path):
    folder = ROOT / "tests" / "clients"
    need(shutil.which("node") and (folder / "node_modules").exists(), "Node, for tus-js-client")
    command = ("node", folder / "tus_upload.js", f"{url}/api/v1/tus/", key, json.dumps(metadata))
    return await asyncio.create_subprocess_exec(*command, *path, stdin=PIPE, stdout=PIPE)


async def test_tus_js_client_uploads_a_stream(api, pipeline):
    process = await tus_js_client(api.url, api.key, {"filename": "a.mp4", "pipeline": pipeline})
    process.stdin.write(DATA[:-100])
    run = await has_a_result_in_mid_upload(api)
    await process.communicate(DATA[-100:])
    assert process.returncode == 0
    await api.succeeded(run["id"])
    assert await api.content(run["file_id"]) == DATA


async def test_tus_js_client_gets_one_long_request_through_a_breaking_link(api, tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(data := boxes.weighty(0, 30, 20_000))
    chaos = Chaos(seed=1, mean_bytes=80_000, faults=("cut", "reset"))
    async with chaos.before(api.url) as url:
        process = await tus_js_client(url, api.key, {}, path)
        file_id = (await process.communicate())[0].decode().split("/")[-1].strip()
    assert (process.returncode, chaos.faults.total() >= 3) == (0, True)
    assert await api.content(file_id) == data


@pytest.mark.parametrize("has_checksums", [False, True])
async def test_tuspy_uploads_stops_and_resumes(api, pipeline, tmp_path, has_checksums):
    (path := tmp_path / "a.mp4").write_bytes(DATA)
    tus = TusClient(f"{api.url}/api/v1/tus", {"Authorization": f"Bearer {api.key}"})
    options = {"chunk_size": 777, "upload_checksum": has_checksums}
    first = tus.uploader(str(path), metadata={"pipeline": pipeline}, **options)
    await asyncio.to_thread(first.upload, HALF)
    run = await has_a_result_in_mid_upload(api)
    await asyncio.to_thread(lambda: tus.uploader(str(path), url=first.url, **options).upload())
    await api.succeeded(run["id"])
    assert await api.content(run["file_id"]) == DATA
