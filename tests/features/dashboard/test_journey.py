"""From signing in to a redacted copy, with nothing but the browser."""

import re

import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import (
    NOISY_S,
    button,
    confirm,
    drag,
    held_upload,
    is_at,
    lane,
    link,
    noisy_clip,
    shows,
    sign_in,
    upload,
)
from tests.features.redaction.support import box, detail, redact
from tests.support.api import segment
from tests.support.media import grays
from tests.support.service import calling

pytestmark = pytest.mark.heavy


def detail_in(picture, x, y, side=0.2):
    height, width = picture.shape
    rows = slice(round(y * height), round((y + side) * height))
    return detail(picture[rows, round(x * width) : round((x + side) * width)])


async def test_a_box_that_a_reviewer_moves_is_blurred_where_it_was_put(api, endpoint, blank_page):
    page, found = blank_page, box(0, NOISY_S * 1000, (0, 0.1, 0.1, 0.2, 0.2), kind="plate")
    detector = await endpoint(lambda _: {"annotations": [found]})
    pipeline_id = await api.new_pipeline(
        {
            "frames": segment("sample_frames", 1000),
            "cuts": segment("detect_scenes", 1000),
            "plates": calling(detector.id),
            "check": {"type": "review", "needs": ["plates"]},
            "render": redact("check", kinds=["plate"]),
        }
    )
    await sign_in(page, api.url, api.key)
    await shows(page, "No runs yet")
    assert await page.evaluate("document.cookie") == ""
    assert api.key not in await page.evaluate("JSON.stringify(localStorage)")

    released = await held_upload(page, 150_000)
    await upload(page, {"drive.mp4": noisy_clip()}, pipeline_id)
    for step in ("frames", "cuts"):
        await expect(
            lane(page, step).get_by_title("Window 1, 0:01.0\N{EN DASH}0:02.0: succeeded")
        ).to_be_visible()
    await shows(page, re.compile("Watermark 0:0[2-6]"))
    await expect(page.get_by_alt_text("Frame at 0:01.0")).to_have_js_property("naturalWidth", 320)
    (file,) = await api.every("/files")
    assert file["status"] == "receiving"
    released.set()

    await shows(page, "8 of 8 windows")
    await page.get_by_role("list", name="Found by cuts").get_by_role("button").click()
    await is_at(page, "0:03.000")
    await button(page, "Frame at 0:05.0").click()
    await is_at(page, "0:05.000")
    await page.wait_for_function(
        "() => Math.floor(document.querySelector('video').currentTime) === 5"
    )

    await link(page, "Review").click()
    await expect(button(page, "Add box")).to_be_visible()
    picture = await page.get_by_label("Video", exact=True).bounding_box()
    await drag(page, page.get_by_label("Box: plate"), picture["width"] / 2, picture["height"] / 2)
    await button(page, "Approve").click()
    await confirm(page, "Approve")
    await shows(page, "Approved by tests")
    await link(page, "See the run").click()
    await link(page, "Open the copy").click()
    await shows(page, "Made from")
    async with page.expect_download() as downloading:
        await link(page, "Download").click()

    pictures = grays((await (await downloading.value).path()).read_bytes())
    original = grays(noisy_clip())[0]
    assert len(pictures) == NOISY_S * 10
    assert max(detail_in(each, 0.6, 0.6) for each in pictures) < detail_in(original, 0.6, 0.6) / 10
    assert min(detail_in(each, 0.1, 0.1) for each in pictures) > detail_in(original, 0.1, 0.1) * 0.8
