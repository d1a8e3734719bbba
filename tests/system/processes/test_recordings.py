"""What dashcams write, through the real commands and a real server."""

import json
import signal

import pytest

from tests.features.recordings.support import H264, TWO_CAMERAS, made, unfinished
from tests.support.api import MAIN_STEPS, until, warnings_of
from tests.support.processes import fragline, spawn

pytestmark = pytest.mark.embedded_only


def sync_of(tmp_path, *more):
    return ("sync", tmp_path / "card", "--once", "--state", tmp_path / "state", *more)


def on_card(tmp_path, name, data):
    (tmp_path / "card").mkdir(exist_ok=True)
    (tmp_path / "card" / name).write_bytes(data)


@pytest.mark.heavy
@pytest.mark.parametrize("suffix", ["mp4", "ts"])
async def test_sync_has_an_early_result_and_outlasts_a_kill_of_either_side(
    deployment, tmp_path, suffix
):
    api, data = deployment.api, made(suffix, f"{H264} -c:a aac -af atrim=end=59.9", 60)
    on_card(tmp_path, f"drive.{suffix}", data)
    sync = sync_of(tmp_path, "--pipeline", await api.new_pipeline(MAIN_STEPS), "--idle-s", "0")
    slow, variables = ("--limit-rate", len(data) // 25), deployment.client_variables("ingest")
    process = await spawn(*sync, *slow, env=variables)
    (run,) = await until(lambda: api.every("/pipeline-runs"))
    await api.some_outputs(run["id"], "frames", 1)
    assert (await api.file(run["file_id"]))["next_byte"] < len(data) / 5
    await (server := deployment.of("ingest")[0]).stop(signal.SIGKILL)
    await server.start()
    await api.some_outputs(run["id"], "frames", 7)
    process.kill()
    await process.communicate()
    assert (await api.file(run["file_id"]))["status"] == "receiving"
    assert (await deployment.command(*sync)).status == 0
    await api.succeeded(run["id"])
    await api.has_each_window_once(run["id"], {"frames": 30, "scenes": 30})
    assert len(await api.every("/files")) == 1
    assert await api.content(run["file_id"]) == data


async def test_a_card_with_two_cameras_and_an_unfinished_last_file(deployment, tmp_path):
    api, whole = deployment.api, made("mp4", H264, maps=TWO_CAMERAS)
    on_card(tmp_path, "1.mp4", whole)
    sync = sync_of(tmp_path, "--stream", "truck", "--idle-s", "0")
    assert (await deployment.command(*sync)).status == 0
    on_card(tmp_path, "2.mp4", unfinished(whole))
    done = await deployment.command(*sync, "--pipeline", await api.new_pipeline(MAIN_STEPS))
    assert done.status == 0, done.err
    files = await api.every("/files")
    assert [(each["filename"], each["camera"], warnings_of(each)) for each in files[::-1]] == [
        ("1.mp4", "1", []),
        ("1.mp4", "2", []),
        ("2.mp4", "1", ["index_rebuilt"]),
        ("2.mp4", "2", ["index_rebuilt"]),
    ]
    runs = [await api.succeeded(each["id"]) for each in await api.every("/pipeline-runs")]
    assert sorted(run["file_id"] for run in runs) == sorted(each["id"] for each in files)


async def test_upload_watches_the_run_of_each_camera(deployment, tmp_path):
    (video := tmp_path / "two.mp4").write_bytes(made("mp4", H264, maps=TWO_CAMERAS))
    pipeline = await deployment.api.new_pipeline(MAIN_STEPS)
    told = (await deployment.command("upload", video, "--run", pipeline, "--watch", "--json")).json
    cameras = [
        (each["file"]["camera"], each["run"]["status"]) for each in (told, *told["siblings"])
    ]
    assert cameras == [("1", "succeeded"), ("2", "succeeded")]
    assert len(await deployment.api.every("/pipeline-runs")) == 2


async def test_run_writes_the_results_of_each_camera(tmp_path):
    (video := tmp_path / "two.mp4").write_bytes(made("mp4", H264, maps=TWO_CAMERAS))
    assert (await fragline("run", video, "--out", tmp_path / "out")).status == 0
    folders = (tmp_path / "out", tmp_path / "out" / "camera-2")
    results = [json.loads((each / "results.json").read_bytes()) for each in folders]
    assert [each["file"]["camera"] for each in results] == ["1", "2"]
    assert len({min(each.glob("frames/*.jpg")).read_bytes() for each in folders}) == 2
