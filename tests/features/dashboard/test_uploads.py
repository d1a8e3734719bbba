"""Uploads from the browser that are cut, refused or of a whole card."""

import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import (
    button,
    confirm,
    drop,
    expected,
    has_files,
    held_upload,
    noisy_clip,
    shows,
    upload,
)
from tests.features.recordings.support import box, dashcam
from tests.support.api import until
from tests.support.media import clip, real, real_names

pytestmark = pytest.mark.heavy


@pytest.fixture
def recording(tmp_path):
    (path := tmp_path / "drive.mp4").write_bytes(
        noisy_clip() + box(b"free", bytes(8 << 20))
    )  # more than is read ahead
    return path


async def begin(page, path, pipeline_id=""):
    """Drops the file, and holds it back after its first seconds."""
    released = await held_upload(page, 150_000)
    await drop(page, path)
    await page.get_by_label("Pipeline", exact=True).select_option(pipeline_id)
    await page.get_by_label("Stream").fill("van-7")
    await page.get_by_label("Labels").fill("site=north")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("timer")).to_be_visible()
    return released


async def resume(api, page, path):
    await drop(page, path)
    await shows(page, "Resume drive.mp4?")
    async with page.expect_request(lambda request: request.method == "PATCH") as first:
        await confirm(page, "Resume")
    assert int((await first.value).headers["upload-offset"]) > 0
    await until(lambda: has_files(api, 1))
    (file,) = await api.every("/files")
    assert (file["stream"], file["labels"]) == ("van-7", {"site": "north"})
    assert await api.content(file["id"]) == path.read_bytes()


async def test_a_cut_upload_that_is_dropped_again_resumes_with_its_choices(api, page, recording):
    released = await begin(page, recording, await api.new_pipeline({"probe": {"type": "probe"}}))
    page.on("dialog", lambda asking: asking.accept())
    await page.goto(api.url)
    released.set()
    await shows(page, "drive.mp4")
    await resume(api, page, recording)
    assert len(await api.every("/pipeline-runs")) == 1


async def test_a_pulled_card_is_not_blamed_on_the_server_and_resumes(api, page, recording):
    released = await begin(page, recording)
    away = recording.rename(recording.with_name("away"))
    released.set()
    await shows(page, "The file can no longer be read")
    await expect(page.get_by_text("Connection lost")).to_have_count(0)
    away.rename(recording)
    await resume(api, page, recording)
    await expect(page.get_by_role("list", name="Uploads")).to_have_count(0)


async def test_a_dropped_folder_stands_for_its_recordings(api, page, tmp_path):
    card = tmp_path / "card"
    for name in ("DCIM/Movie/A.MP4", "DCIM/RO/B.mov", "DCIM/._A.MP4", "log.txt", ".Trashes/C.mp4"):
        (card / name).parent.mkdir(parents=True, exist_ok=True)
        (card / name).write_bytes(clip(1))
    (card / "empty").mkdir()
    await drop(page, card / "empty")
    await shows(page, "The folder holds no video or sound recordings.")
    await confirm(page, "Close")
    await drop(page, card)
    await shows(page, "Upload 2 files")
    await page.get_by_label("Pipeline", exact=True).select_option("")
    await page.get_by_label("Stream").press("Enter")
    files = await until(lambda: has_files(api, 2))
    assert {file["filename"] for file in files} == {"A.MP4", "B.mov"}


async def test_a_refused_stop_and_delete_stops_nothing(api, page, recording, complaints):
    released = await begin(page, recording)
    (file,) = await api.every("/files")
    (await api.post(f"/files/{file['id']}/hold", {"reason": "Claim 4411"})).ok()
    await button(page, "Stop uploading").click()
    await confirm(page, "Stop and delete")
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("hold")
    released.set()
    await until(lambda: has_files(api, 1))
    expected(complaints, "status of 409")


async def test_an_upload_waits_while_the_disk_is_full(api, page, complaints):
    async def refuse(route):
        if route.request.method == "PATCH":
            await route.fulfill(status=507, json={"error": "storage_full", "message": "Full."})
        else:
            await route.continue_()

    await page.route("**/tus/*", refuse)
    await upload(page, {"drive.mp4": clip(1, movflags="")})
    await shows(page, "The server's disk is full.")
    await page.unroute("**/tus/*")
    await until(lambda: has_files(api, 1))
    expected(complaints, "status of 507")


async def test_real_recordings_arrive_as_they_are_and_each_camera_is_listed(api, page):
    names = real_names(
        "[!r]*.m[op][v4]", "*.ts", "*.isma", "*.webm", "*.mkv", "*.flac", "refuse-two*"
    )
    paths = [*map(real, names), *map(dashcam, ("iphone-meta.mov", "juscar.TS", "sony-a7m3.mts"))]
    await drop(page, *paths)
    await page.get_by_label("Pipeline", exact=True).select_option("")
    await page.get_by_label("Stream").press("Enter")
    for file in await until(lambda: has_files(api, len(paths) + 1)):
        (path,) = (each for each in paths if each.name == file["filename"])
        assert await api.content(file["id"]) == path.read_bytes(), path
    await page.goto(f"{api.url}/#/files")
    await page.get_by_role("link", name="refuse-two-video-tracks.mp4 (camera 2)").click()
    await expect(page.get_by_role("link", name="two-video-tracks.mp4 (camera 1)")).to_be_visible()
