"""A recording with several video tracks becomes a file for each."""

import pytest

from scheduler.control.retention import expire_files
from scheduler.rules.retention import Retention
from tests.features.recordings.support import (
    H264,
    TWO_CAMERAS,
    assert_same_pictures,
    decoded,
    made,
    pictures,
    ready,
    sound,
    stored_bytes,
)
from tests.support.api import MAIN_STEPS, warnings_of
from tests.support.media import FRAGMENTED
from tests.support.ways import WAYS, by_tus, by_uploader, tus_file, tus_patch

pytestmark = pytest.mark.heavy


def two(suffix="mp4", options=""):
    return made(suffix, f"{H264} -c:a aac {options}", maps=TWO_CAMERAS)


async def cameras_of(api, file_id):
    first = await ready(api, file_id)
    return [first, *[await ready(api, each) for each in first["sibling_file_ids"]]]


@pytest.mark.parametrize(
    ("way", "suffix", "options"),
    [
        ("uploader", "mp4", ""),
        ("live", "mp4", "-movflags faststart"),
        ("uploader", "mp4", f"-movflags {FRAGMENTED}"),
        ("whole", "ts", ""),
        ("tus", "avi", ""),
    ],
)
async def test_each_camera_has_its_pictures_and_all_share_the_rest(api, way, suffix, options):
    data, facts = two(suffix, options), {"stream": "truck", "labels": {"site": "north"}}
    files = await cameras_of(api, await WAYS[way](api, data, 30_000, **facts))
    assert [each["camera"] for each in files] == ["1", "2"]
    assert [each["sibling_file_ids"] for each in files] == [[files[1]["id"]], [files[0]["id"]]]
    for number, file in enumerate(files):
        assert [each["type"] for each in file["tracks"]] == ["video", "audio"]
        assert (file["stream"], file["labels"], warnings_of(file)) == (*facts.values(), [])
        assert_same_pictures(await pictures(api, file), decoded(data, f"v:{number}"))
        assert (await api.content(file["id"]), file["byte_size"]) == (data, len(data))
        assert (await api.post(f"/files/{file['id']}/verify")).ok()["byte_size"] == len(data)
    assert await sound(api, files[0]) == await sound(api, files[1])
    assert files[0]["clock"] == files[1]["clock"]
    assert (await api.read("/ingest/truck"))["file_id"] == files[0]["id"]
    if suffix == "mp4" and "frag" not in options:
        assert await stored_bytes(api) < 1.05 * len(data)


@pytest.mark.parametrize("suffix", ["mp4", "ts", "mkv"])
async def test_a_camera_that_starts_late_keeps_its_place_on_the_clock(api, suffix):
    maps = "-filter_complex [2]setpts=PTS+1/TB[late] -map 0 -map [late]"
    data = made(suffix, f"{H264} -vsync passthrough", maps=maps)
    files = await cameras_of(api, await by_uploader(api, data))
    assert [each["duration_ms"] for each in files] == [4000, 5000]


@pytest.mark.parametrize(("suffix", "options"), [("mp4", "-movflags faststart"), ("ts", "")])
async def test_the_uploads_run_starts_on_each_while_it_arrives(api, suffix, options):
    data, pipeline = two(suffix, options), await api.new_pipeline(MAIN_STEPS)
    file_id = await tus_file(api, len(data), pipeline=pipeline)
    await tus_patch(api, file_id, 0, data[:-200])
    runs = await api.every("/pipeline-runs")
    (sibling_id,) = (await api.file(file_id))["sibling_file_ids"]
    assert sorted(run["file_id"] for run in runs) == sorted([file_id, sibling_id])
    for run in runs:
        await api.some_outputs(run["id"], "frames", 1)
    assert (await api.read("/usage"))["organization"]["open_uploads"] == 1
    assert (await tus_patch(api, sibling_id, 0, b"x")).refusal == (409, "upload_method_conflict")
    reply = await api.post(f"/files/{sibling_id}/seal", {"fragment_count": 0})
    assert reply.refusal == (409, "upload_method_conflict")
    await tus_patch(api, file_id, len(data) - 200, data[-200:])
    for run in runs:
        await api.succeeded(run["id"])
    assert len({(await api.frames(run["id"], "frames"))[0] for run in runs}) == 2


@pytest.mark.parametrize("held", [0, 1])
async def test_a_hold_and_a_delete_cover_the_recording(api, store, held):
    ids = [each["id"] for each in await cameras_of(api, await by_uploader(api, two()))]
    (await api.post(f"/files/{ids[held]}/hold", {"reason": "claim 7"})).ok()
    for file_id in ids:
        assert (await api.file(file_id))["hold"]["reason"] == "claim 7"
        assert (await api.post(f"/files/{file_id}/delete")).refusal == (409, "file_held")
    assert await expire_files(store.database, Retention(-1000)) == 0
    (await api.send("DELETE", f"/files/{ids[1 - held]}/hold")).ok()
    (await api.post(f"/files/{ids[held]}/delete")).ok()
    assert [(await api.file(each))["status"] for each in ids] == ["deleted"] * 2
    left = [file_id async for file_id, blobs in store.blobs.by_file() if blobs and file_id in ids]
    assert (left, await stored_bytes(api)) == ([], 0)


async def test_a_hold_from_before_the_second_camera_was_known_covers_it(api):
    file_id = await api.new_file()
    (await api.post(f"/files/{file_id}/hold", {"reason": "claim 7"})).ok()
    files = await cameras_of(api, await by_uploader(api, two(), file_id=file_id))
    assert [each["hold"]["reason"] for each in files] == ["claim 7"] * 2


async def test_each_camera_follows_its_own_file_before(api):
    earlier, later = [await cameras_of(api, await by_tus(api, two(), stream="a")) for _ in "12"]
    assert [each["previous_file_id"] for each in later] == [each["id"] for each in earlier]


async def test_an_abandoned_recording_is_sealed_for_all_its_cameras(api, pass_time):
    data = two("ts")
    await tus_patch(api, file_id := await tus_file(api, len(data)), 0, data[: 188 * 400])
    await pass_time(8 * 24 * 60)
    files = await cameras_of(api, file_id)
    assert ["upload_abandoned" in warnings_of(file) for file in files] == [True] * 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("codec", ["mjpeg", "png"])
async def test_a_cover_picture_is_no_camera(api, suffix, codec):
    maps = "-filter_complex [2]trim=end_frame=1[cover] -map [cover] -map 0"
    data = made(suffix, f"-c:v:0 {codec} -c:v:1 libx264", maps=maps)
    file = await ready(api, await by_uploader(api, data))
    assert (file["camera"], file["sibling_file_ids"], file["duration_ms"]) == (None, [], 4000)
    assert "cover picture" in file["warnings"][0]["message"]
