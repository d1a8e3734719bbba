"""The time of day, the speed and the route, and the searches that open a file at a moment."""

import re

import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import (
    button,
    confirm,
    drop,
    has_files,
    is_at,
    lane,
    link,
    shows,
    visit,
)
from tests.features.telemetry.support import drive, driven, nmea, picture, stored
from tests.features.telemetry.test_step import BRAKING
from tests.support.api import segment, until

pytestmark = pytest.mark.heavy


async def test_a_file_and_its_run_show_when_where_and_how_fast(api, page):
    file = await stored(api, driven(BRAKING), timezone="Asia/Kolkata")
    run_id = await api.start({"drive": segment("telemetry")}, file["id"])
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for path in (f"/files/{file['id']}", f"/runs/{run_id}"):
        await visit(page, f"{path}?t=10.5")
        await is_at(page, "0:10.500")
        await shows(page, "18:33:10 GMT+5:30 · 24 km/h")
        await expect(lane(page, "Speed").get_by_title("Harsh brake, 0.51 g")).to_be_visible()
        route = page.get_by_role("img", name=re.compile("The route, 16[67] m long"))
        size = await route.bounding_box()
        await route.click(position={"x": size["width"] / 2, "y": size["height"] - 3})
        await is_at(page, "0:00.000")
        await lane(page, "Speed").get_by_title("Harsh brake").click()
        await expect(page).to_have_url(re.compile(rf"#{path}\?t=9\.[3-6]"))
    assert all(url.startswith((api.url, "blob:", "data:")) for url in asked)


async def test_a_search_opens_a_file_at_the_moment_that_it_asked_about(api, page):
    await stored(api, driven([36] * 20), filename="a.mp4")
    searches = {"from=2026-03-01T13:03:07Z": "0:07.000", "near=52.5011,13.4,50": "0:12.000"}
    for search, time in searches.items():
        await visit(page, f"/files?{search}")
        await link(page, "a.mp4").click()
        await is_at(page, time)


async def test_a_dropped_card_brings_its_cameras_and_sidecars_and_can_be_corrected(
    api, page, tmp_path
):
    (folder := tmp_path / "card" / "RO").mkdir(parents=True)
    (folder / "2026_0301_140300_000001R.MP4").write_bytes(picture())
    (folder / "2026_0301_140300_000001R.NMEA").write_bytes(nmea(drive([50] * 4)))
    await drop(page, folder.parent)
    await page.get_by_label("Pipeline", exact=True).select_option("")
    await page.get_by_label("Stream").press("Enter")
    (file,) = await until(lambda: has_files(api, 1))
    assert (file["camera"], file["labels"], file["clock_source"]) == (
        "rear",
        {"kind": "event"},
        "satellite",
    )
    await visit(page, f"/files/{file['id']}")
    await expect(link(page, "2026_0301_140300_000001R.NMEA")).to_be_visible()
    await button(page, "Correct").click()
    await page.get_by_role("dialog").get_by_label("Stream").fill("truck")
    await confirm(page, "Save")
    await expect(link(page, "truck")).to_be_visible()
    assert (await api.file(file["id"]))["clock_source"] == "satellite"
