"""How the dashboard's pages slow down with 100 times as much to show, in Chromium.

The run page, of a file with a cut every 5 s and a detect_scenes window each second. It is usable
once the timeline, the filmstrip, the picture and the cuts show, and a click on a cut has sought.
The review page, of a 100 s file: until its boxes show, and the page's CPU time for moving a box
by a key. Each load is a new page with a cold cache. Medians of 7, taken in turns.
"""

import shutil
import sys
import time
from collections.abc import Awaitable, Callable
from statistics import median
from typing import Any

from aiohttp import web
from playwright.async_api import BrowserContext, Page, async_playwright

from bench.harness.media import flickering
from bench.harness.model import CALLING_LOOPBACK, each_second, model_url
from bench.harness.servers import serving
from fragline import AsyncClient

FEW, MANY = 100, 10_000
ROUNDS, KEY_PRESSES = 7, 20
_SHOWS_MEDIA = """() => {
    const images = [...document.querySelectorAll(".filmstrip img")];
    return document.querySelector("video")?.readyState >= 2
        && images.length > 0 && images.every((each) => each.naturalWidth);
}"""
_PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"

_Trial = Callable[[Page, str, int], Awaitable[float]]


async def measure() -> None:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        sys.exit("This benchmark needs Chromium.")
    async with (
        serving(*CALLING_LOOPBACK) as server,
        AsyncClient(server.key, server.url) as client,
        async_playwright() as playwright,
    ):
        runs = {count: await _run_with_windows(client, count) for count in (FEW, MANY)}
        reviews = {count: await _review_with_boxes(client, count) for count in (FEW, MANY)}
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        context = await browser.new_context(base_url=server.url)
        context.set_default_timeout(120_000)
        page = await context.new_page()
        await page.goto("/")
        await page.get_by_label("API key").fill(server.key)
        await page.keyboard.press("Enter")
        await page.get_by_role("button", name="Sign out").wait_for()
        await page.close()
        await _compare(context, "run page, by windows", _run_usable_ms, runs)
        await _compare(context, "review page, by boxes", _review_usable_ms, reviews)
        await _compare(context, "moving a box, by boxes", _move_cpu_ms, reviews)


async def _run_with_windows(client: AsyncClient, count: int) -> str:
    in_long_windows = {"mode": "segment", "window_ms": 100_000}
    frames = {"type": "sample_frames", "granularity": in_long_windows, "with": {"every_ms": 10_000}}
    run = await _start(client, count, {"cuts": each_second("detect_scenes"), "frames": frames})
    assert (await client.wait_for_pipeline_run(run))["status"] == "succeeded"
    return f"/#/runs/{run}"


async def _start(client: AsyncClient, length_s: int, steps: dict[str, Any]) -> str:
    file = (await client.upload_fragmented(flickering(length_s))).file
    pipeline = await client.create_pipeline(file["id"], {"steps": steps})
    return (await client.create_pipeline_run(pipeline["id"], file["id"]))["id"]


async def _review_with_boxes(client: AsyncClient, count: int) -> str:
    def box(start_ms: int) -> dict[str, Any]:
        place = {"t_ms": start_ms, "x": start_ms % 700 / 1000, "y": 0.3, "w": 0.2, "h": 0.2}
        return {
            "kind": "face",
            "start_ms": start_ms,
            "end_ms": start_ms + 100,
            "keyframes": [place],
        }

    async def answer(request: web.Request) -> web.Response:
        first_ms, each_window = (await request.json())["window"]["start_ms"], count // FEW
        boxes = [box(first_ms + n * 900 // each_window) for n in range(each_window)]
        return web.json_response({"annotations": boxes})

    async with model_url(answer) as url:
        options = {"endpoint_id": (await client.create_pipeline_endpoint(url))["id"]}
        steps = {
            "faces": each_second("endpoint", **{"with": options}),
            "check": {"type": "review", "needs": ["faces"]},
        }
        async for event in client.watch_pipeline_run(await _start(client, FEW, steps)):
            if event["topic"] == "pipeline_step.waiting_review":
                return f"/#/reviews/{event['review_id']}"
    raise RuntimeError("The run ended before its review.")


async def _compare(context: BrowserContext, name: str, trial: _Trial, urls: dict[int, str]) -> None:
    times_ms: dict[int, list[float]] = {count: [] for count in urls}
    for _ in range(ROUNDS):
        for count, url in urls.items():
            async with await context.new_page() as page:
                await (await context.new_cdp_session(page)).send("Network.clearBrowserCache")
                times_ms[count].append(await trial(page, url, count))
    told = [
        f"{count}: {median(each):.1f} ms ({min(each):.1f} to {max(each):.1f})"
        for count, each in times_ms.items()
    ]
    ratio = median(times_ms[MANY]) / median(times_ms[FEW])
    print(f"{name}. {'; '.join(told)}. That is {ratio:.2f} times", flush=True)


async def _run_usable_ms(page: Page, url: str, count: int) -> float:
    started_s = time.perf_counter()
    await page.goto(url)
    await page.get_by_text(f"{count:,} of {count:,} windows").wait_for()
    await page.wait_for_function(_SHOWS_MEDIA)
    await page.get_by_label("Found by cuts").locator("button").first.click()
    await page.wait_for_function("() => document.querySelector('video').currentTime >= 5")
    return (time.perf_counter() - started_s) * 1000


async def _review_usable_ms(page: Page, url: str, count: int) -> float:
    started_s = time.perf_counter()
    await page.goto(url)
    await page.get_by_text(f"{count:,} boxes").wait_for()
    await page.wait_for_function("() => document.querySelector('video')?.readyState >= 2")
    return (time.perf_counter() - started_s) * 1000


async def _move_cpu_ms(page: Page, url: str, count: int) -> float:
    await _review_usable_ms(page, url, count)
    await page.keyboard.press("n")
    session = await page.context.new_cdp_session(page)
    await session.send("Performance.enable", {"timeDomain": "threadTicks"})
    for key in ("ArrowDown", "ArrowUp") * (KEY_PRESSES // 2):
        await page.keyboard.press(key)
        await page.evaluate(_PAINTED)
    metrics = (await session.send("Performance.getMetrics"))["metrics"]
    await page.get_by_role("button", name="Discard").click()  # which is there only after a change
    cpu_s: float = next(each["value"] for each in metrics if each["name"] == "TaskDuration")
    return cpu_s * 1000 / KEY_PRESSES
