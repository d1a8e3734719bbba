import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import button, confirm, visit
from tests.features.models.support import python, recorded, reporting, told
from tests.support.media import clip
from tests.support.service import note, serving

pytestmark = pytest.mark.heavy


async def test_a_search_shows_thumbnails_and_a_click_plays_the_moment(api, page):
    found = [
        note("impact", 4000, label="<b>hard</b>"),
        *(note("person", n * 100) for n in range(30)),
    ]
    async with serving(told) as model:
        await api.register("/pipeline-endpoints", model)
        file_id = await recorded(api, data=clip(audio=False))
        await api.succeeded(await api.start({"a": reporting(model, found)}, file_id))
    await visit(page, "/findings")
    await expect(page.locator("img.thumbnail")).to_have_count(31)
    await expect(page.locator("img.thumbnail").last).to_have_js_property("naturalWidth", 160)
    await page.get_by_label("Kind").fill("impact")
    await button(page, "Search").click()
    await expect(page.locator("img.thumbnail")).to_have_count(1)
    await page.get_by_role("link", name="impact <b>hard</b>").click()
    await expect(page.get_by_role("timer")).to_contain_text("0:05")
    assert f"/files/{file_id}?t=4" in page.url


async def test_a_version_is_rolled_out_and_run_on_the_past(api, client, page):
    await recorded(api, stream="north-1")
    pipeline = await client.create_pipeline("triage", {"steps": {"a": {"type": "probe"}}})
    await client.create_pipeline_version(
        pipeline["id"], {"steps": {"b": python("plates")}}, promote=False
    )
    await visit(page, f"/pipelines/{pipeline['id']}?version=2")
    await button(page, "Promote").click()
    await page.get_by_label("Only for streams").fill("north-*")
    await confirm(page, "Promote")
    await expect(page.get_by_text("Streams north-* use version 2.")).to_be_visible()

    await visit(page, "/batches")
    await button(page, "Run on past footage").click()
    await page.get_by_label("Version").fill("2")
    await page.get_by_label("From").fill("2026-02-01T00:00")
    await confirm(page, "Start batch")
    await expect(page.get_by_role("heading", name="Batch of 1 run")).to_be_visible()
    (run,) = await api.every("/pipeline-runs")
    await visit(page, f"/runs/{run['id']}")
    await expect(page.get_by_text("No worker offers 'plates'")).to_be_visible()
