"""Using the dashboard as a person does: by the names of its controls."""

import asyncio
import io
import re
from functools import cache

import av
import numpy as np
from playwright.async_api import expect

from tests.support.api import until

NOISY_S, CUT_S = 8, 3


@cache
def noisy_clip():
    """An ordinary MP4 of still noise, in which a blur shows anywhere. It has one cut."""
    out = io.BytesIO()
    cells = np.random.default_rng(1).integers(0, 256, (120, 160), np.uint8)
    noise = cells.repeat(2, axis=0).repeat(2, axis=1)
    with av.open(out, "w", format="mp4") as container:
        options = {"preset": "ultrafast", "crf": "18", "x264-params": "keyint=10:scenecut=0"}
        video = container.add_stream("libx264", rate=10, options=options)
        video.width, video.height, video.pix_fmt = 320, 240, "yuv420p"
        for number in range(NOISY_S * 10):
            frame = av.VideoFrame.from_ndarray(noise if number < CUT_S * 10 else ~noise, "gray")
            frame.pts = number
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return out.getvalue()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def lane(page, name):
    return page.get_by_role("img", name=re.compile(f"^{name}: "))


async def shows(scope, text):
    await expect(scope.get_by_text(text).first).to_be_visible()


async def is_at(page, time):
    await expect(page.get_by_role("timer")).to_have_text(time)


async def confirm(page, verb):
    await button(page.get_by_role("dialog"), verb).click()


async def sign_in(page, url, key):
    await page.goto(url)
    await page.get_by_label("API key").fill(key)
    await button(page, "Sign in").click()
    await expect(button(page, "Sign out")).to_be_visible()


async def visit(page, path):
    await page.goto(f"{page.url.partition('#')[0]}#{path}")


async def upload(page, files, pipeline_id=""):
    """`files` has the bytes of each by its name."""
    chosen = [{"name": name, "mimeType": "video/mp4", "buffer": b} for name, b in files.items()]
    await page.get_by_label("Video files").set_input_files(chosen)
    await page.get_by_label("Pipeline", exact=True).select_option(pipeline_id)
    await confirm(page, re.compile(r"^Upload \d"))


async def held_upload(page, from_byte):
    """Holds back the chunks from there on. Gives an event that lets them go."""
    released = asyncio.Event()

    async def hold(route):
        if int(route.request.headers.get("upload-offset", 0)) >= from_byte:
            await released.wait()
        await route.continue_()

    await page.route("**/tus/*", hold)
    return released


async def drag(page, locator, by_x, by_y=0):
    """From its middle, in pixels."""
    await locator.hover()
    place = await locator.bounding_box()
    x, y = place["x"] + place["width"] / 2, place["y"] + place["height"] / 2
    await page.mouse.down()
    await page.mouse.move(x + by_x, y + by_y, steps=2)
    await page.mouse.up()


async def pending_review(api, run_id):
    (review,) = await until(lambda: api.every("/pipeline-reviews", run_id=run_id, status="pending"))
    return review["id"]


async def press(page, keys):
    for key in keys.split():
        await page.keyboard.press(key)


async def drop(page, *paths):
    """Drops files or folders of the disk on the page."""
    browser = await page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        await browser.send(
            "Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 400, "data": data}
        )


def expected(complaints, *texts):
    """Takes out the browser's complaints of requests that the test made fail."""
    complaints[:] = [each for each in complaints if not any(text in each for text in texts)]


async def has_files(api, count):
    files = await api.every("/files", status="ready")
    return len(files) == count and files
