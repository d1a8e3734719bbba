"""Hostile text, and a lost connection."""

import json
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import (
    button,
    held_upload,
    noisy_clip,
    pending_review,
    shows,
    sign_in,
    upload,
    visit,
)
from tests.features.redaction.support import box
from tests.support.api import segment
from tests.support.link import link_to
from tests.support.media import clip, split
from tests.support.service import calling, note

pytestmark = pytest.mark.heavy

HOSTILE = '"><img src=x onerror=alert(1)><b class=injected>' + "W" * 60
UNNAMED_CONTROLS = """() => [...document.querySelectorAll("a, button, input, select, textarea")]
    .filter((each) => !(each.ariaLabel || each.labels?.length || each.querySelector("[alt]")?.alt
        || (each.matches("a, button") && each.textContent.trim())))
    .map((each) => each.outerHTML)"""


async def test_hostile_text_stays_text_and_each_page_fits_a_phone(api, endpoint, page, complaints):
    found = [
        box(0, 900, (0, 0, 0, 1, 1)) | {"label": HOSTILE},
        note("speech.word", 0, text=HOSTILE),
    ]
    model = await endpoint(lambda _: {"annotations": found})
    steps = {
        "model": calling(model.id),
        "check": {"type": "review", "needs": ["model"], "with": {"instructions": HOSTILE}},
    }

    async def made(path, **body):
        return (await api.post(path, body)).ok(201)["id"]

    hook_id = await made(
        "/webhooks", url=f"{model.url}?{HOSTILE}".replace(" ", "/"), topics=["file.failed"]
    )
    await made("/keys", name=HOSTILE)
    pipeline_id = await made("/pipelines", name=HOSTILE, definition={"steps": steps})
    file_id = await made(
        "/files/fragmented", filename=HOSTILE, stream=HOSTILE, labels={"a": HOSTILE}
    )
    init, fragments = split(clip(2))
    (await api.put(f"/files/{file_id}/init", init)).ok()
    await api.put_fragments(file_id, fragments)
    await api.seal(file_id, len(fragments))
    runs = [{"file_id": file_id, "external_id": HOSTILE}]
    batch_id = await made("/pipeline-batches", pipeline_id=pipeline_id, runs=runs)
    (run,) = await api.every("/pipeline-runs")
    review_id = await pending_review(api, run["id"])

    await visit(page, "/endpoints")
    await shows(page, model.url)
    await page.set_viewport_size({"width": 360, "height": 740})
    for path in (
        *("/runs", f"/runs/{run['id']}", "/reviews", f"/reviews/{review_id}", "/streams", "/keys"),
        f"/streams/{quote(HOSTILE, safe='')}",
        *("/files", f"/files/{file_id}", "/batches", f"/batches/{batch_id}", "/webhooks"),
        *("/pipelines", f"/pipelines/{pipeline_id}", f"/pipelines/{pipeline_id}/edit"),
        f"/webhooks/{hook_id}",
    ):
        before = await page.query_selector("main")
        await visit(page, path)
        await before.wait_for_element_state("hidden")
        await expect(page.locator("main")).to_contain_text(
            "<b class=injected>" if "hooks" not in path else "injected"
        )
        await expect(page.get_by_text("Loading…")).to_have_count(0)
        assert await page.locator(".injected").count() == 0, path
        assert await page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert await page.evaluate(UNNAMED_CONTROLS) == [], path

    assert complaints == []
    with pytest.raises(Exception, match="TrustedHTML"):
        await page.evaluate(f"() => {{ document.body.innerHTML = {json.dumps(HOSTILE)}; }}")
    complaints.clear()


async def test_a_lost_connection_shows_and_the_upload_and_the_page_resume(
    api, blank_page, complaints
):
    page, is_up = blank_page, True
    pipeline_id = await api.new_pipeline({"frames": segment("sample_frames", 1000)})
    async with link_to(api.url, upstream=lambda chunk: chunk if is_up else None) as url:
        await sign_in(page, url, api.key)
        released = await held_upload(page, 150_000)
        await upload(page, {"drive.mp4": noisy_clip()}, pipeline_id)
        await expect(
            page.get_by_title("Window 0, 0:00.0\N{EN DASH}0:01.0: succeeded")
        ).to_be_visible()
        is_up = False
        async with page.expect_event("requestfailed", lambda request: request.method == "PATCH"):
            released.set()
        await expect(page.get_by_role("alert")).to_contain_text("Connection lost")
        is_up = True
        await shows(page, "8 of 8 windows")
        await expect(page.get_by_role("alert")).to_have_count(0)
        for image in await page.get_by_role("group", name="Filmstrip").get_by_role("img").all():
            await expect(image).to_have_js_property("naturalWidth", 320)
        await button(page, "Play").click()
        await expect(page.get_by_role("timer")).not_to_have_text("0:00.000")
        await page.close()
    (file,) = await api.every("/files")
    assert await api.content(file["id"]) == noisy_clip()
    complaints[:] = [each for each in complaints if "net::ERR_" not in each]
