"""A job that has cores to spare decodes several stretches at once, with the same results."""

import io
import random
from fractions import Fraction
from functools import cache

import av
import numpy as np
import pytest

from stepruntime.process import pool
from tests.support.api import segment
from tests.support.media import FRAGMENTED, packets

GOP, PICTURE_COUNT = 20, 161  # the last stretch has one picture
CUTS = (19, 40, 61, 82, 100, 101, 119, 121, 160)  # on either side of each kind of seam
FRAMES, SCENES = {"with": {"every_ms": 700}}, {"with": {"threshold": 0.01}}
STEPS = {
    "frames": segment("sample_frames", 6100, **FRAMES),
    "scenes": segment("detect_scenes", 6100, **SCENES),
    "whole_frames": {"type": "sample_frames", **FRAMES},
    "whole_scenes": {"type": "detect_scenes", **SCENES},
}

pytestmark = pytest.mark.embedded_only


@cache
def large_clip(x264):
    """Large enough for threads to be used, at 10 frames a second."""
    out = io.BytesIO()
    with av.open(out, "w", format="mp4", options={"movflags": FRAGMENTED}) as container:
        video = container.add_stream("libx264", rate=10)
        video.width, video.height, video.pix_fmt = 800, 600, "yuv420p"
        tuning = f"keyint={GOP}:min-keyint={GOP}:scenecut=0:bframes=3:b-adapt=0:{x264}"
        video.options = {"preset": "ultrafast", "x264-params": tuning}
        for number in range(PICTURE_COUNT):
            picture = np.full((600, 800), sum(c <= number for c in CUTS) ** 2 * 37 % 200, np.uint8)
            picture[:100, number * 4 :][:, :40] = 255
            frame = av.VideoFrame.from_ndarray(picture, "gray")
            frame.pts, frame.time_base = number, Fraction(1, 10)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return out.getvalue()


def ruined(data, numbers):
    for packet in map(packets(data, "video").__getitem__, numbers):
        data = data.replace(packet, random.Random(1).randbytes(len(packet)))
    return data


@pytest.fixture
def cores(api, monkeypatch):
    """Sets how many cores each job is told of, and notes each time that one asks."""
    asked = []

    def have(count):
        monkeypatch.setattr(pool, "_share_of_cores", lambda _: asked.append(count) or count)
        return asked

    return have


async def results(api, file_id):
    run_id = await api.start(STEPS, file_id)
    await api.succeeded(run_id)
    frames = [await api.frames(run_id, key) for key in ("frames", "whole_frames")]
    return frames, {key: await api.outputs(run_id, key) for key in STEPS}


@pytest.mark.parametrize("lost", [(), (19, 21, 45, 78, 79, 102)], ids=["whole", "damaged"])
@pytest.mark.parametrize("x264", ["open-gop=0", "open-gop=1"])
async def test_results_do_not_depend_on_how_many_cores_are_idle(api, cores, x264, lost):
    file_id = await api.upload(ruined(large_clip(x264), lost))
    cores(1)
    alone = await results(api, file_id)
    (whole,) = alone[1]["whole_scenes"]
    assert whole["output"]["metadata"]["cut_count"] >= len(CUTS)
    assert ("damaged_frames" in whole["output"]["metadata"]) == bool(lost)
    for count in (2, 5):
        asked = cores(count)
        assert await results(api, file_id) == alone
        assert count in asked


async def test_a_stretch_that_no_thread_can_decode_fails_the_step(api, cores):
    cores(3)
    file_id = await api.upload(ruined(large_clip("open-gop=0"), range(40, 60)))
    run = await api.ended(await api.start({"scenes": STEPS["whole_scenes"]}, file_id))
    assert run["error"]["code"] == "decode_failed"
