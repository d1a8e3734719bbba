import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import (
    button,
    confirm,
    expected,
    has_files,
    is_at,
    link,
    shows,
    upload,
    visit,
)
from tests.features.redaction.support import send
from tests.support.api import until
from tests.support.media import clip, packets, real
from tests.support.service import calling, hang, note

pytestmark = pytest.mark.heavy


async def test_a_run_shows_why_it_failed_and_is_retried_and_cancelled(api, endpoint, page):
    def speak(heard):
        start_ms = heard["window"]["start_ms"] + 500
        return {"annotations": [note("speech.segment", start_ms, text=f"Line {heard.index}")]}

    model = await endpoint(lambda heard: 403 if heard.index == 1 else speak(heard))
    run_id = await api.start(
        {"model": calling(model.id, 2000, limit=1)}, await api.upload(clip(audio=False))
    )
    await visit(page, f"/runs/{run_id}")
    await expect(page.get_by_role("alert")).to_contain_text("Step “model” failed")
    await expect(page.get_by_role("alert")).to_contain_text("403")
    await button(page, "0:02.0\N{EN DASH}0:04.0").click()
    await is_at(page, "0:02.000")

    model.answer = hang
    await button(page, "Retry").click()
    await expect(page.get_by_label("Graph of steps")).to_contain_text("Running")
    await button(page, "Cancel run").click()
    await confirm(page, "Cancel run")
    await api.has_status(run_id, "cancelled")

    model.answer = speak
    await button(page, "Retry").click()
    lines = page.get_by_role("list", name="Found by model").get_by_role("button")
    await expect(lines).to_have_text(["0:00.5Line 0", "0:02.5Line 1", "0:04.5Line 2"])
    await lines.last.click()
    await is_at(page, "0:04.500")


async def test_the_editor_shows_an_issue_at_its_field_and_saves_versions(api, page):
    await visit(page, "/pipelines/new")
    await page.get_by_label("Name", exact=True).fill("mine")
    every = page.get_by_role("region", name="Step frames").get_by_label("Every (ms)")
    await every.fill("5")
    await expect(every).to_have_attribute("aria-invalid", "true")
    await expect(every).to_have_accessible_description("Enter 100 or more.")
    await every.fill("500")
    await expect(every).to_have_attribute("aria-invalid", "false")
    await button(page, "Create pipeline").click()
    await link(page, "Edit").click()
    await button(page, "Remove step scenes").click()
    await button(page, "Save version").click()
    await expect(page.get_by_label("Version", exact=True)).to_have_value("2")
    (pipeline,) = await api.every("/pipelines")
    steps = pipeline["latest_version"]["definition"]["steps"]
    assert (sorted(steps), steps["frames"]["with"]["every_ms"]) == (["frames", "probe"], 500)


async def test_a_key_that_is_made_here_works_until_it_is_revoked_here(api, page, complaints):
    await visit(page, "/keys")
    await button(page, "New key").click()
    await page.get_by_label("Name").fill("van")
    await confirm(page, "Create")
    van = api.using(await page.get_by_label("Secret").input_value())
    await confirm(page, "Done")
    assert (await van.get("/files")).status == 200
    for name in ("van", "tests"):
        await button(page.get_by_role("row", name=name), "Revoke").click()
        await confirm(page, "Revoke")
    await expect(page.get_by_label("API key")).to_be_visible()  # as its own key has gone
    assert (await van.get("/files")).status == 401
    expected(complaints, "status of 401")


async def test_a_file_is_held_and_released_here_and_the_audit_page_says_so(api, page):
    await visit(page, f"/files/{await api.new_file()}")
    await button(page, "Hold").click()
    await page.get_by_label("Reason").fill("Claim 4411")
    await confirm(page, "Hold")
    await shows(page, "On hold: Claim 4411")
    await expect(button(page, "Delete")).to_have_count(0)
    await button(page, "Release").click()
    await confirm(page, "Release")
    await expect(button(page, "Delete")).to_be_visible()
    await link(page, "Who has fetched or changed it").click()
    what = page.locator("td[data-label=What]")
    await expect(what).to_have_text(["Released a hold", "Placed a hold"])
    await link(page, "Clear").click()
    await expect(what).to_have_count(4)
    await page.get_by_role("combobox").select_option("session.created")
    await button(page, "Search").click()
    await expect(what).to_have_text(["Signed in"])


async def test_dropped_files_are_found_by_stream_and_label_and_run_as_a_batch(api, page):
    await api.upload(clip(1))
    await page.evaluate(
        """(bytes) => {
            const dataTransfer = new DataTransfer();
            for (const name of ["a.mp4", "b.mp4"]) {
                dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            }
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        list(clip(1)),
    )
    await page.get_by_label("Pipeline", exact=True).select_option("")
    await page.get_by_label("Stream").fill("van 7")
    await page.get_by_label("Labels").fill("site=north")
    await page.keyboard.press("Enter")
    await until(lambda: has_files(api, 3))
    await api.new_pipeline({"probe": {"type": "probe"}})
    await visit(page, "/files")
    await page.get_by_label("Labels").fill("site=south")
    await button(page, "Search").click()
    await shows(page, "No file matches")
    await page.get_by_label("Labels").fill("site=north")
    await page.get_by_label("Stream").fill("van 7")
    await button(page, "Search").click()
    await expect(page.get_by_role("checkbox")).to_have_count(2)
    for each in await page.get_by_role("checkbox").all():
        await each.check()
    await button(page, "Run on 2 files").click()
    await confirm(page, "Start batch")
    await shows(page, "2 succeeded")


@pytest.mark.embedded_only
async def test_repackaging_in_the_browser_keeps_what_a_whole_upload_keeps(api, page):
    names = (
        "edit-list-trims-start.mp4",
        "iphone-hevc-rotated-metadata-tracks.mov",
        "vp9-moov-at-end.mp4",
        "quicktime-pcm-audio.mov",
    )
    await upload(page, {name: real(name).read_bytes() for name in names})
    for ours in await until(lambda: has_files(api, len(names))):
        whole = await api.settled(await send(api, real(ours["filename"])))
        assert ours["duration_ms"] == pytest.approx(whole["duration_ms"], abs=1), ours["filename"]
        for name in ("codec", "width", "height", "rotation"):
            pictures = [
                next(t for t in file["tracks"] if t["type"] == "video") for file in (ours, whole)
            ]
            assert pictures[0][name] == pictures[1][name]
        times, videos = [], []
        for file in (ours, whole):
            times.append(await api.read(f"/files/{file['id']}/frame-times"))
            videos.append(
                packets(
                    await api.download(
                        f"/files/{file['id']}/clip", start_ms=0, end_ms=file["duration_ms"]
                    ),
                    "video",
                )
            )
        assert times[0] == times[1]
        assert videos[0] == videos[1]
