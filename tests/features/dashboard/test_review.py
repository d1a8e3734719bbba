import re

import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import (
    button,
    confirm,
    drag,
    is_at,
    lane,
    link,
    pending_review,
    press,
    shows,
    visit,
)
from tests.features.redaction.support import box, redact, span
from tests.support.media import clip
from tests.support.service import calling, note

pytestmark = pytest.mark.heavy

FACE = box(1000, 3000, (1000, 0.1, 0.1, 0.2, 0.2), (3000, 0.5, 0.1, 0.2, 0.2), kind="face")
PHONE = span(4000, 5000, "pii.spoken")


@pytest.fixture
def reviewing(api, endpoint, page):
    """Opens a review of those annotations from the queue. Gives its run's id."""

    async def reviewing(annotations, **options):
        def own(heard):
            start_ms, end_ms = heard["window"]["start_ms"], heard["window"]["end_ms"]
            return {"annotations": [a for a in annotations if start_ms <= a["start_ms"] < end_ms]}

        steps = {
            "found": calling((await endpoint(own)).id, 3000),
            "check": {"type": "review", "needs": ["found"]},
            **options,
        }
        run_id = await api.start(steps, await api.upload(clip(audio=False)))
        await pending_review(api, run_id)
        await visit(page, "/reviews")
        await link(page, "clip.mp4").click()
        await expect(button(page, "Add box")).to_be_visible()
        return run_id

    return reviewing


async def corrections(api, page, run_id):
    await shows(page, "Approved by tests")
    (only,) = await api.some_outputs(run_id, "check", 1)
    return only["output"]["annotations"]


async def test_a_whole_review_by_keyboard(api, page, reviewing):
    run_id = await reviewing([FACE, span(3200, 3400, "pii.spoken"), PHONE, note("weather", 0)])
    await press(page, "n n")
    await is_at(page, "0:01.000")
    await press(page, ". . . ,")
    await is_at(page, "0:01.200")
    await press(page, "ArrowDown ArrowDown Shift+ArrowRight")  # a new keyframe
    await press(page, "n Delete Control+z Control+Shift+Z")  # the first span
    await press(page, "n ArrowRight Shift+ArrowRight")
    await is_at(page, "0:04.000")
    await press(page, "Escape b ArrowLeft l o")
    await shows(page, "0:04.0\N{EN DASH}0:05.0")  # keys wait for the frame that they change
    await press(page, "m Delete")
    await page.reload()  # which loses nothing
    await shows(page, "4 changes")
    await press(page, "k")
    await expect(page.get_by_role("timer")).not_to_have_text("0:00.000")
    await press(page, "k a")
    await shows(page.get_by_role("dialog"), "2 boxes and 2 muted spans")
    await press(page, "Enter")

    moved = {"t_ms": 1200, "x": 0.14, "y": 0.12, "w": 0.21, "h": 0.2}
    assert await corrections(api, page, run_id) == [
        FACE | {"keyframes": [FACE["keyframes"][0], moved, FACE["keyframes"][1]]},
        box(4000, 5001, (4000, 0.39, 0.4, 0.2, 0.2), kind="face"),
        span(4050, 5100, "pii.spoken"),
    ]
    await expect(button(page, "Add box")).to_have_count(0)
    await expect(page.get_by_role("list", name="Annotations")).to_contain_text(
        "0:04.0\N{EN DASH}0:05.1"
    )


async def test_a_review_by_pointer_adds_kinds_that_the_render_hides(api, page, reviewing):
    word = note("speech.word", 500, 900, text="Smith")
    run_id = await reviewing([span(4000, 5000, "name"), word], hide=redact("check", kinds=["name"]))
    picture = page.locator(".boxes")
    size = await picture.bounding_box()
    await drag(page, picture, size["width"] / 4, size["height"])  # to beyond the picture's edge
    await drag(page, page.locator(".handle.nw"), -size["width"] / 4)
    await lane(page, "Muted").click(
        position={"x": (await lane(page, "Muted").bounding_box())["width"] * 0.75, "y": 9}
    )
    await drag(page, page.locator(".edge.end"), 300)  # to beyond the file's end
    await button(page, "Transcript").click()
    await button(page, "Mute “Smith”").click()
    await button(page, "Approve").click()
    await confirm(page, "Approve")

    drawn, muted, stretched = await corrections(api, page, run_id)
    place = {"t_ms": 0, "x": 0.25, "y": 0.5, "w": 0.5, "h": 0.5}
    assert (drawn["kind"], drawn["keyframes"]) == ("name", [pytest.approx(place, abs=0.01)])
    assert muted == word | {"kind": "name"}
    assert stretched == span(4000, 6000, "name")


async def test_of_ten_thousand_annotations_few_are_drawn_and_none_is_lost(api, page, reviewing):
    starts_ms = [number * 59 // 100 for number in range(10_000)]
    many = [box(ms, ms + 40, (ms, 0.1, 0.1, 0.2, 0.2), kind="face") for ms in starts_ms]
    many = [
        each | {"end_ms": min(each["end_ms"], each["start_ms"] // 3000 * 3000 + 3000)}
        for each in many
    ]
    run_id = await reviewing(many)
    await shows(page, "10,000 boxes")
    await press(page, "l l l l l l p")
    await expect(page.locator("li:has([aria-current=true])")).to_have_attribute(
        "aria-posinset", "10000"
    )
    assert await page.locator("main *").count() < 1000
    await press(page, "Delete a Enter")
    assert await corrections(api, page, run_id) == many[:-1]


async def test_a_rejection_gives_its_reason_and_leaves_the_queue(api, page, reviewing):
    run_id = await reviewing([FACE])
    await press(page, "r")
    await page.keyboard.type("bad camera")  # whose letters are keys of the review
    await press(page, "Tab Enter")
    await link(page, "See the run").click()
    await shows(page, re.compile("rejected by tests"))
    (review,) = await api.every("/pipeline-reviews", run_id=run_id)
    assert (review["status"], review["reason"]) == ("rejected", "bad camera")
    await visit(page, "/reviews")
    await shows(page, "Nothing waits for a review")


async def end_by_another(api, run_id):
    (await api.post(f"/pipeline-reviews/{await pending_review(api, run_id)}/approve")).ok()


async def end_by_cancelling(api, run_id):
    (await api.post(f"/pipeline-runs/{run_id}/cancel")).ok()


@pytest.mark.parametrize("end", [end_by_another, end_by_cancelling])
async def test_changes_that_came_too_late_are_told_of_and_kept(api, page, reviewing, end):
    run_id = await reviewing([FACE])
    await press(page, "l m")
    await shows(page, "1 change")
    await end(api, run_id)
    await shows(page, "1 change of yours is not in the copy")

    again = await api.start({"check": {"type": "review"}}, (await api.run(run_id))["file_id"])
    await visit(page, f"/reviews/{await pending_review(api, again)}")
    await shows(page, "ended before you sent 1 change, now made here")
    await press(page, "a Enter")
    assert await corrections(api, page, again) == [span(1000, 2000, "pii.spoken")]


async def test_a_typed_end_outlasts_a_click_on_the_picture(api, page, reviewing):
    run_id = await reviewing([PHONE])
    await press(page, "n")
    await page.get_by_label("End (s)").fill("5.5")
    await page.locator(".boxes").click()
    await press(page, "a Enter")
    assert await corrections(api, page, run_id) == [PHONE | {"end_ms": 5500}]


async def test_an_approval_sends_what_another_tab_has_changed(api, page, reviewing):
    run_id = await reviewing([])
    await press(page, "a")
    await shows(page.get_by_role("dialog"), "Approve clip.mp4?")
    async with page.expect_popup() as opening:
        await page.evaluate("open(location.href)")
    await button(await opening.value, "Add muted span").click()
    await shows(page.get_by_role("dialog"), "1 muted span")
    await confirm(page, "Approve")
    assert await corrections(api, page, run_id) == [span(0, 1000, "pii.spoken")]


async def test_a_renders_zones_are_drawn_and_a_muted_word_is_marked(page, reviewing):
    words = [
        note("speech.word", 500, 900, text="Hello"),
        note("speech.word", 4100, 4500, text="Smith"),
    ]
    zone = {"x": 0, "y": 0.75, "w": 1, "h": 0.25}
    await reviewing([PHONE, *words], hide=redact("check", kinds=["pii.spoken"], zones=[zone]))
    drawn = await page.get_by_role("img", name="Always blurred").bounding_box()
    picture = await page.locator(".boxes").bounding_box()
    assert drawn["y"] == pytest.approx(picture["y"] + picture["height"] * 0.75, abs=1)
    await button(page, "Transcript").click()
    await expect(page.get_by_role("img", name="“Smith” is muted")).to_be_visible()
    await expect(button(page, "Mute “Hello”")).to_be_visible()
