"""Number plates and overlays in real dashcam frames, with the model that users get."""

import asyncio
from itertools import chain

import pytest

from bench.harness import plates
from tests.features.redaction.support import decide, redact, saved_render, send
from tests.support.api import segment, until
from tests.support.faces import face_model
from tests.support.media import clip, need

pytestmark = pytest.mark.heavy

KIND = "text.visible"
WHOLE = {"type": "detect_text"}


@pytest.fixture
def frames():
    need(plates.PLATES.exists(), "the collection of number plates")
    return plates.frames()


async def found_by(api, run_id):
    return [
        box for each in await api.outputs(run_id, "text") for box in each["output"]["annotations"]
    ]


async def judged(api, pictures, folder, step):
    source = folder / "in.mp4"
    areas = await asyncio.to_thread(plates.write_clip, pictures, source)
    steps = {"text": step, "render": redact("text", kinds=[KIND])}
    run_id = await api.start(steps, await send(api, source))
    copy = await saved_render(api, run_id, folder)
    return await asyncio.to_thread(
        plates.judge, areas, source, copy.path, await found_by(api, run_id)
    )


async def test_the_plates_are_hidden_and_little_else(api, frames, tmp_path):
    count, missed, covered_share = await judged(api, frames, tmp_path, WHOLE)
    assert (count - len(missed)) / count >= 0.95, missed
    assert covered_share < 0.1


@pytest.mark.parametrize("step", [WHOLE, segment("detect_text", 1000)], ids=["file", "windows"])
async def test_moving_plates_and_a_line_of_gps_are_hidden_on_every_picture(
    api, frames, tmp_path, step
):
    pictures = chain(plates.panned(frames[4]), plates.panned(frames[20]))
    count, missed, covered_share = await judged(api, pictures, tmp_path, step)
    assert (count > 190, missed) == (True, [])
    assert covered_share < 0.15


async def test_a_reviewer_can_clear_a_box_that_should_stay(api, frames, tmp_path):
    source = tmp_path / "in.mp4"
    areas = plates.write_clip([*plates.panned(frames[20])][25:30], source)
    steps = {
        "text": WHOLE,
        "check": {"type": "review", "needs": ["text"]},
        "render": redact("check", kinds=[KIND]),
    }
    run_id = await api.start(steps, await send(api, source))
    kept = [
        box for box in await until(lambda: found_by(api, run_id)) if box["keyframes"][0]["y"] < 0.9
    ]
    await decide(api, run_id, annotations=kept, reviewed_kinds=[KIND])
    copy = await saved_render(api, run_id, tmp_path)
    assert plates.judge(areas, source, copy.path, kept).missed == [
        (number, gps_line) for number, (*_, gps_line) in enumerate(areas)
    ]


@pytest.fixture(params=["missing", "damaged", "of faces"])
def with_wrong_model(request, environment, monkeypatch, tmp_path):
    """List it before `api`."""
    path = face_model() if request.param == "of faces" else tmp_path / "model.onnx"
    if request.param == "damaged":
        path.write_bytes(b"Not found")
    monkeypatch.setenv("FRAGLINE_TEXT_MODEL", str(path))


async def test_a_model_that_cannot_load_fails_the_step_and_no_copy_is_made(with_wrong_model, api):
    file_id = await api.upload(clip(1))
    run = await api.ended(
        await api.start({"text": WHOLE, "render": redact("text", kinds=[KIND])}, file_id)
    )
    assert (run["status"], run["error"]["code"]) == ("failed", "model_unavailable")
    assert "FRAGLINE_TEXT_MODEL" in run["error"]["message"]
    assert await api.every("/files", source_file_id=file_id) == []
