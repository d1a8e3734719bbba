"""From a clip to a link, what that link shows, and the dashboard of each scope."""

import pytest
from playwright.async_api import expect

from tests.features.clips.support import made
from tests.features.clips.support import store as put
from tests.features.dashboard.support import button, confirm, expected, link, shows, sign_in, visit
from tests.features.redaction.conftest import with_face_model  # noqa: F401
from tests.features.sharing.support import copy_of, key_of, share
from tests.support.api import until

pytestmark = pytest.mark.heavy

PHONE = {"width": 360, "height": 740}


async def plays(page):
    await page.evaluate("Object.assign(document.querySelector('video'), {muted: true}).play()")
    await page.wait_for_function("() => document.querySelector('video').currentTime > 0.2")
    assert await page.evaluate("document.querySelector('video').videoWidth") > 0


async def test_a_link_plays_with_no_cookie_and_stops_when_it_is_revoked(
    api, blank_page, complaints
):
    page, name = blank_page, "<img src=x onerror=alert(1)>" + "W" * 80
    made = await share(api, await copy_of(api, await put(api, 0)), recipient=name)
    await page.set_viewport_size(PHONE)
    await page.goto(made["url"])
    await expect(page.get_by_role("heading")).to_have_text(f"Video for {name}")
    await plays(page)
    assert await page.context.cookies() == []
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    (await api.post(f"/shares/{made['id']}/revoke")).ok()
    await expect(page.get_by_role("heading")).to_have_text("This link does not work")
    await expect(page.locator("video")).to_have_count(0)
    expected(complaints, "404")


@pytest.mark.usefixtures("with_face_model")
async def test_a_clip_is_redacted_reviewed_and_shared_with_both_cameras(api, page):
    for camera in ("front", "rear"):
        await put(api, 0, seconds=1, camera=camera, sound=False)
    await visit(page, f"/clips/{(await made(api, 0, 1))['id']}")
    await button(page, "Redact").click()
    for left in (2, 1):
        await expect(link(page.get_by_role("main"), "Review")).to_have_count(left)
        await link(page.get_by_role("main"), "Review").first.click()
        await button(page, "Approve").click()
        await confirm(page, "Approve")
        await link(page, "Back to the clip").click()
    await button(page, "Share").click()
    await page.get_by_label("For", exact=True).fill("Acme")
    await confirm(page, "Make links")
    dialog = page.get_by_role("dialog")
    urls = [await dialog.get_by_label(camera).input_value() for camera in ("Front", "Rear")]
    shares = await api.every("/shares")
    assert {(each["url"], each["recipient"]) for each in shares} == {(url, "Acme") for url in urls}
    sources = [(await api.file(each["file_id"]))["source"]["file_id"] for each in shares]
    assert [(await api.file(each))["camera"] for each in sources] == ["rear", "front"]

    await visit(page, "/shares")
    await button(page, "Revoke").first.click()
    await confirm(page, "Revoke")
    await shows(page, "Revoked")
    await page.goto(urls[0])
    await plays(page)


CHANGES = (
    "Upload video",
    "Delete",
    "Hold",
    "Release",
    "Share",
    "Run a pipeline",
    "Make a clip",
    "Redact",
)


@pytest.mark.parametrize(
    ("key", "sections"),
    [
        ({"scope": "read"}, "Runs Reviews Findings Files Streams Clips Pipelines"),
        ({"scope": "read", "redacted_only": True}, "Files"),
        ({"scope": "review"}, "Reviews"),
        ({"scope": "audit"}, "Files Shares Audit"),
    ],
    ids=["read", "redacted", "review", "audit"],
)
async def test_each_scope_is_shown_just_what_it_may_use(api, blank_page, key, sections):
    """A request that the server refuses would be a complaint."""
    page, original = blank_page, await put(api, 0, seconds=1)
    await share(api, await copy_of(api, original))
    (await api.post(f"/files/{original}/hold", {"reason": "A claim"})).ok()
    await made(api, 0, 1)
    await api.start({"check": {"type": "review"}}, original)
    await until(lambda: api.every("/pipeline-reviews", status="pending"))
    await sign_in(page, api.url, (await key_of(api, **key)).key)
    menu, main = page.get_by_role("navigation", name="Sections"), page.get_by_role("main")
    await expect(menu.get_by_role("link")).to_have_text(sections.split())
    for section in (each for each in sections.split() if each != "Findings"):
        await link(menu, section).click()
        await expect(main.get_by_role("heading", level=1)).to_contain_text(section)
        await main.locator("tbody a[href*='/']:not([href*='audit'])").first.click()
        await expect(main.get_by_role("heading", level=1)).not_to_have_text(section)
        await expect(main.get_by_role("heading", level=1)).to_be_visible()
        assert not set(await main.get_by_role("button").all_inner_texts()) & set(CHANGES)
        await expect(main.locator("video").first).to_have_count(
            int(key["scope"] != "audit" and section != "Pipelines")
        )
    if key["scope"] == "review":
        await button(page, "Approve").click()
        await confirm(page, "Approve")
        await shows(page, "Approved by reviewer")
        await expect(main.locator("video")).to_have_count(0)
    await visit(page, "/keys")
    await shows(page, "Your key does not open this page")
