"""Pages say what has happened, also when it is bad, and errors say what to do."""

import re

import pytest
from playwright.async_api import expect

from store.summaries import overview
from tests.features.dashboard.support import (
    button,
    confirm,
    expected,
    link,
    pending_review,
    shows,
    visit,
)
from tests.features.redaction.support import box, redact
from tests.support.media import clip, split
from tests.support.service import calling, hang
from tests.support.ways import tus_file, tus_patch

pytestmark = pytest.mark.heavy

API_WORDS = re.compile("String should|Input should|Field required|pattern")
NATURAL_WIDTH = """(field) => {
    const free = field.cloneNode();
    free.style.cssText = "position: fixed; width: max-content; max-width: none";
    field.after(free);
    const { width } = free.getBoundingClientRect();
    free.remove();
    return width;
}"""


def status(page):
    return page.locator(".page-head .status")


async def test_a_deleted_file_is_marked_wherever_it_shows(api, page):
    data = clip(1)
    file_id = await tus_file(api, len(data), stream="van-7", filename="gone.mp4")
    assert (await tus_patch(api, file_id, 0, data)).status == 204
    run_id = await api.start({"check": {"type": "review"}}, file_id)
    review_id = await pending_review(api, run_id)
    (await api.post(f"/files/{file_id}/delete")).ok()
    for path, text in {
        f"/runs/{run_id}": "The file was deleted, and this run's results with it",
        f"/reviews/{review_id}": "The file was deleted, and all that was marked in it.",
        "/runs": "File deleted",
        "/streams": "All its files were deleted",
        "/files": "No files yet",
        "/files?status=deleted": "gone.mp4",
    }.items():
        await visit(page, path)
        await shows(page, text)


async def test_a_batch_and_a_lane_tell_how_they_ended(api, endpoint, page):
    model = await endpoint(lambda _: 403)
    pipeline_id = await api.new_pipeline({"model": calling(model.id, 2000, limit=1)})
    asked = {"pipeline_id": pipeline_id, "runs": [{"file_id": await api.upload(clip(audio=False))}]}
    failed = (await api.post("/pipeline-batches", asked)).ok(201)
    await visit(page, f"/batches/{failed['id']}")
    await expect(status(page)).to_have_text("Failed")

    model.answer, model.heard = lambda heard: hang(heard) if heard.index else {}, []
    cancelled = (await api.post("/pipeline-batches", asked)).ok(201)
    await model.has_heard(1, lambda heard: heard.index == 1)
    (await api.post(f"/pipeline-batches/{cancelled['id']}/cancel")).ok()
    await visit(page, f"/batches/{cancelled['id']}")
    await expect(status(page)).to_have_text("Cancelled")
    await link(page, "clip.mp4").click()
    await shows(page, "Cancelled, 1 window done")


async def test_a_batch_that_is_started_again_after_a_lost_answer_is_one(api, page, complaints):
    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await api.upload(clip(1))
    await api.new_pipeline({"probe": {"type": "probe"}})
    await visit(page, "/files")
    await page.get_by_role("checkbox").check()
    await button(page, "Run on 1 file").click()
    await page.route("**/pipeline-batches", lose_the_answer, times=1)
    await confirm(page, "Start batch")
    await shows(page, "No answer came from the server.")
    await confirm(page, "Start batch")
    await shows(page, "1 succeeded")
    assert len(await api.every("/pipeline-batches")) == 1
    expected(complaints, "ERR_FAILED")


async def test_a_run_says_that_its_upload_has_stopped(api, page, monkeypatch):
    monkeypatch.setattr(overview, "SILENT_AFTER_MS", 0)
    init, fragments = split(clip(audio=False))
    run_id = await api.start({"probe": {"type": "probe"}}, file_id := await api.new_file(init))
    await api.put_fragments(file_id, fragments[:2])
    for path in ("/runs", f"/runs/{run_id}"):
        await visit(page, path)
        await shows(page, "The upload has stopped")
    await expect(status(page)).to_have_text("Waiting for upload")


async def test_a_failing_webhook_and_an_endpoints_outage_show(api, endpoint, webhook, page):
    hook, model = await webhook("file.*", answer=lambda _: 500), await endpoint(lambda _: 503)
    run_id = await api.start({"model": calling(model.id)}, await api.upload(clip(1)))
    for path, text in {
        "/webhooks": "Failing",
        f"/webhooks/{hook.id}": "Deliveries are failing",
        "/endpoints": "Unavailable",
        f"/runs/{run_id}": "Step “model” waits for its endpoint",
    }.items():
        await visit(page, path)
        await shows(page, text)


async def test_a_copy_shows_its_sources_hold_and_is_audited_under_its_name(api, endpoint, page):
    model = await endpoint(lambda _: {"annotations": [box(0, 500, (0, 0.1, 0.1, 0.2, 0.2))]})
    file_id = await api.upload(clip(1))
    run_id = await api.start({"model": calling(model.id), "render": redact("model")}, file_id)
    await api.succeeded(run_id)
    (await api.post(f"/files/{file_id}/hold", {"reason": "Claim 4411"})).ok()
    await visit(page, f"/runs/{run_id}")
    await link(page, "Open the copy").click()
    await shows(page, "which this was made from")
    await expect(button(page, "Release")).to_have_count(0)
    async with page.expect_download():
        await link(page, "Download").click()

    await visit(page, f"/audit?file_id={file_id}&action=file.fetched")
    await shows(page.get_by_role("table"), "Made from")
    await visit(page, "/audit?filename=LIP.mp")
    await shows(page.get_by_role("table"), "Placed a hold")
    await visit(page, "/audit?filename=other")
    await shows(page, "No entry matches")


async def test_a_header_without_a_colon_is_refused_and_never_shown(api, page):
    await visit(page, "/endpoints")
    await button(page, "New endpoint").click()
    await page.get_by_label("URL").fill("https://example.com/model")
    await page.get_by_label("Headers").fill("sk-live-4411")
    await confirm(page, "Create")
    await shows(page, "Line 1 needs a name, a colon and a value")
    assert await api.every("/pipeline-endpoints") == []


async def is_refused(field):
    await expect(field).to_have_attribute("aria-invalid", "true")
    await expect(field).not_to_have_accessible_description(API_WORDS)


async def test_what_makes_no_sense_is_refused_at_its_field(api, page, complaints):
    await visit(page, f"/files/{await api.new_file()}")
    await button(page, "Hold").click()
    await page.get_by_label("Reason").fill("  ")
    await confirm(page, "Hold")
    await is_refused(page.get_by_label("Reason"))

    await visit(page, "/keys")
    await button(page, "New key").click()
    name = page.get_by_label("Name", exact=True)
    await name.fill("Retention")
    await confirm(page, "Create")
    await is_refused(name)
    await name.fill("van")
    await page.get_by_label("Scope").select_option("ingest")
    await page.get_by_label("Pipelines").fill("no-such")
    await confirm(page, "Create")
    await is_refused(page.get_by_label("Pipelines"))

    await visit(page, "/files?from=2026-03-02T00:00&to=2026-03-01T00:00")
    await is_refused(page.get_by_label("Recorded until"))
    for field in await page.locator("[type=datetime-local]").all():
        natural_px = await field.evaluate(NATURAL_WIDTH)
        assert (await field.bounding_box())["width"] >= natural_px - 1
    expected(complaints, "status of 4")
