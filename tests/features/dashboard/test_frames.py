"""An edit belongs to the frame on screen. Frames are told apart by the numbers burned into them."""

import io

import av
import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import button, confirm, link, pending_review, press, visit
from tests.features.redaction.support import detail, redact
from tests.support.media import grays, split
from tests.support.numbered import number_on, numbered_clip

pytestmark = pytest.mark.heavy


async def number_on_screen(page):
    await expect(page.get_by_text("Loading…")).to_have_count(0)
    with av.open(io.BytesIO(await page.locator(".picture").screenshot())) as png:
        return number_on(next(png.decode()).to_ndarray(format="gray"))


async def step(page, key):
    """Presses the key, and waits until the clock has moved."""
    before = await page.get_by_role("timer").text_content()
    await press(page, key)
    await expect(page.get_by_role("timer")).not_to_have_text(before)


def is_blurred_in_the_middle(gray):
    height, width = gray.shape
    rows = slice(height * 45 // 100, height * 55 // 100)
    middle, side = (gray[rows, width * x // 100 : width * (x + 10) // 100] for x in (45, 5))
    return detail(middle) < detail(side) / 4


async def play_and_pause(page):
    await button(page, "Play").click()
    await page.wait_for_function("() => document.querySelector('video').currentTime > 1.2")
    await button(page, "Pause").click()


async def seek(page):
    await page.get_by_label("Position").fill("3917")


@pytest.mark.parametrize(
    ("codec", "move"),
    [
        ("libx264", play_and_pause),
        ("libx264", seek),
        ("libx265", play_and_pause),
        ("libx265", seek),
    ],
)
async def test_a_box_hides_in_the_copy_just_the_frames_that_showed_it(api, page, codec, move):
    steps = {"check": {"type": "review"}, "render": redact("check", kinds=["plate"])}
    run_id = await api.start(steps, await api.upload(numbered_clip(codec)))
    await visit(page, f"/reviews/{await pending_review(api, run_id)}")
    await expect(page.get_by_label("Video", exact=True)).to_be_visible()
    assert await number_on_screen(page) == 0
    await move(page)
    await button(page, "Add box").click()
    await expect(page.get_by_label("Box: plate")).to_be_visible()
    first = await number_on_screen(page)
    assert first > 30
    for _ in range(2):
        await step(page, ".")
    await press(page, "o Escape")
    for _ in range(2):
        await step(page, ".")
    shown = {}
    for _ in range(7):
        number = await number_on_screen(page)
        shown[number] = await page.get_by_label("Box: plate").count() == 1
        await step(page, ",")
    assert shown == {number: 0 <= number - first <= 2 for number in range(first - 2, first + 5)}

    await button(page, "Approve").click()
    await confirm(page, "Approve")
    await link(page, "See the run").click()
    await link(page, "Open the copy").click()
    async with page.expect_download() as downloading:
        await link(page, "Download").click()
    copy = grays((await (await downloading.value).path()).read_bytes())
    assert list(map(number_on, copy)) == list(range(180))
    hidden = [number for number, gray in enumerate(copy) if is_blurred_in_the_middle(gray)]
    assert hidden == [first, first + 1, first + 2]


async def test_live_playback_keeps_a_picture_on_screen_as_the_file_grows(api, page):
    init, fragments = split(numbered_clip())
    file_id = await api.new_file(init)
    await api.put_fragments(file_id, fragments[:2])
    await visit(page, f"/files/{file_id}")
    await expect(page.get_by_label("Video", exact=True)).to_be_visible()
    await page.evaluate(
        """() => {
            window.blackPaints = 0;
            (function look() {
                const video = document.querySelector("video[aria-label=Video]");
                if (!video?.videoWidth) window.blackPaints++;
                requestAnimationFrame(look);
            })();
        }"""
    )
    await button(page, "Play").click()
    for index in (2, 3):
        await api.put_fragments(file_id, fragments[index : index + 1], index)
        await page.wait_for_function(
            "(ms) => document.querySelector('[aria-label=Position]').value > ms",
            arg=index * 1000 + 500,
        )
    assert await page.evaluate("window.blackPaints") == 0
