import asyncio

import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import button, confirm, pending_review, shows, visit
from tests.support.media import clip

pytestmark = pytest.mark.heavy


async def test_going_back_closes_the_question_about_the_video_that_was_on_screen(api, page):
    for _ in range(2):
        run_id = await api.start({"check": {"type": "review"}}, await api.upload(clip(audio=False)))
        await visit(page, f"/reviews/{await pending_review(api, run_id)}")
        await expect(page.locator(f"a[href='#/runs/{run_id}']")).to_be_visible()
    await button(page, "Approve").click()
    await expect(page.get_by_role("dialog")).to_be_visible()
    await page.go_back()
    await expect(page.get_by_role("dialog")).to_have_count(0, timeout=5000)


async def test_a_late_answer_opens_and_closes_no_dialog_of_another_page(api, page):
    released = asyncio.Event()

    async def hold(route):
        if route.request.method == "POST":
            await released.wait()
        await route.continue_()

    await page.route("**/api/v1/*keys", hold)
    await visit(page, "/keys")
    await button(page, "New key").click()
    await page.get_by_label("Name", exact=True).fill("late")
    await confirm(page, "Create")
    await visit(page, "/webhooks")
    await button(page, "New webhook").click(timeout=10_000)
    async with page.expect_request_finished(lambda request: request.method == "POST"):
        released.set()
    await page.get_by_role("dialog").get_by_label("URL").fill("https://example.com")
    await shows(page.get_by_role("dialog"), "New webhook")
