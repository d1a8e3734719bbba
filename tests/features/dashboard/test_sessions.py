"""Nothing of one key reaches the next person at the same browser."""

import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import (
    button,
    confirm,
    expected,
    held_upload,
    noisy_clip,
    pending_review,
    press,
    shows,
    sign_in,
    upload,
    visit,
)
from tests.support.media import clip

pytestmark = pytest.mark.heavy


async def test_signing_out_warns_of_unfinished_work_and_leaves_none_of_it(api, page, complaints):
    run_id = await api.start({"check": {"type": "review"}}, await api.upload(clip(audio=False)))
    review_path = f"/reviews/{await pending_review(api, run_id)}"
    await held_upload(page, 150_000)
    await upload(page, {"drive.mp4": noisy_clip()})
    await expect(page.get_by_role("timer")).to_be_visible()
    await visit(page, review_path)
    await button(page, "Add muted span").click()
    await button(page, "Sign out").click()
    await shows(page.get_by_role("dialog"), "The upload of drive.mp4")
    await shows(page.get_by_role("dialog"), "Your changes to the review of clip.mp4")
    async with page.expect_event("load"):
        await confirm(page, "Sign out")

    assert await page.evaluate("Object.keys(localStorage)") == []
    await sign_in(page, api.url, (await api.post("/keys", {"name": "next"})).ok(201)["key"])
    await visit(page, review_path)
    await shows(page, "Nothing is marked.")
    await expect(page.get_by_role("list", name="Uploads")).to_have_count(0)
    expected(complaints, "status of 401")


async def test_a_revoked_keys_page_closes_and_the_next_key_finds_no_draft(
    api, blank_page, complaints
):
    page, first = blank_page, (await api.post("/keys", {"name": "first"})).ok(201)
    await sign_in(page, api.url, first["key"])
    await visit(page, "/pipelines/new")  # which asks the server nothing by itself
    await page.get_by_label("Name", exact=True).fill("a private plan")
    (await api.post(f"/keys/{first['id']}/revoke")).ok()
    await page.get_by_label("API key").fill(api.key)
    async with page.expect_event("load"):
        await press(page, "Enter")
    await expect(button(page, "Sign out")).to_be_visible()
    await visit(page, "/pipelines/new")
    await expect(page.get_by_label("Name", exact=True)).to_have_value("")
    expected(complaints, "status of 401")
