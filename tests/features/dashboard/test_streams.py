import io
import re

import av
import pytest
from playwright.async_api import expect

from tests.features.clips.support import (
    REAR,
    STREAM,
    SYNC,
    at,
    listed,
    loop_file,
    name_of,
    numbers,
    numbers_in,
    store,
)
from tests.features.dashboard.support import (
    button,
    confirm,
    drag,
    expected,
    is_at,
    lane,
    link,
    shows,
    visit,
)
from tests.support.api import until
from tests.support.numbered import number_on

pytestmark = pytest.mark.heavy


async def number_in(page, camera):
    picture = await page.get_by_role("region", name=camera).locator(".picture").screenshot()
    with av.open(io.BytesIO(picture)) as container:
        return number_on(next(container.decode(video=0)).to_ndarray(format="gray"))


async def test_the_cameras_play_side_by_side_across_files_and_gaps(api, page):
    for start_s in (0, 2, 600):
        await store(api, start_s, 2)
        await store(api, start_s, 2, camera="rear", offset=REAR)
    await visit(page, f"/streams/{STREAM}?at={at(1)}")

    async def show(seconds):
        seen = [await number_in(page, camera) for camera in ("front", "rear")]
        return seen == [numbers(seconds, seconds + 1, offset)[0] for offset in (0, REAR)]

    await until(lambda: show(1))
    await expect(lane(page, "rear")).to_have_attribute(
        "aria-label", re.compile("6 sec on the server")
    )
    await button(page, "Play").click()
    await is_at(page, "14:03:03")
    await is_at(page, "14:13:01")
    await expect(button(page, "Play")).to_be_visible()
    await page.get_by_label("Time", exact=True).fill("2026-03-01T14:03:03")
    await button(page, "Go").click()
    await until(lambda: show(3))


async def test_a_span_on_the_card_is_selected_fetched_and_downloaded(api, page, card, complaints):
    for start_s in (0, 4):
        card.write(name_of(start_s), loop_file(start_s, 4), 1_772_400_000)
    assert (await card.sync_once(*SYNC, "--send", "none", "--budget", "2GB")).status == 0
    await listed(api, 2)
    await visit(page, "/streams")
    await shows(page, "of 2.0 GB")
    await link(page, STREAM).click()
    await page.get_by_label("Time", exact=True).fill("2026-03-01T14:03:02")
    await button(page, "Go").click()
    await shows(page, "This is only on the card.")
    for _ in range(6):
        await button(page, "Zoom in").click()
    await drag(page, lane(page, "Clip"), -200)
    await button(page, "Make a clip").click()
    await expect(page.get_by_label("Until")).to_have_value("2026-03-01T14:03:06")
    await page.get_by_label("From").fill("2026-03-01T14:03:07")
    await confirm(page, "Make clip")
    await shows(page, "Choose an end that is after the start.")
    expected(complaints, "422")
    await page.get_by_label("From").fill("2026-03-01T14:03:03")
    await page.get_by_label("Hold it for").fill("Claim 7")
    await confirm(page, "Make clip")
    await shows(page, "Waiting for device")
    await card.sync_once(*SYNC, "--send", "none")
    async with page.expect_download() as saving:
        await link(page, "Download").click()
    assert numbers_in((await (await saving.value).path()).read_bytes()) == numbers(3, 6)


async def test_a_files_page_clips_around_its_playhead(api, page):
    await visit(page, f"/files/{await store(api, 0)}?t=2")
    await is_at(page, "0:02.000")
    await button(page, "Make a clip").click()
    await confirm(page, "Make clip")
    await shows(page, "Nothing was recorded: 18 sec")
    await expect(link(page, "Download")).to_be_visible()
    (clip,) = await api.every("/clips")
    assert (clip["from"], clip["to"]) == (at(-18), at(22))
