import random

import pytest

from tests.support.api import segment
from tests.support.media import clip, grays, number_shown, packets, split

CUTS = (7, 10, 20, 29, 31, 50)
ENCODINGS = {
    "plain": {},
    "b-frames": {"x264": "bframes=3:b-adapt=0"},
    "open GOP": {"x264": "bframes=3:b-adapt=0:open-gop=1"},
    "windows between keyframes": {"gop": 45, "chunk_ms": 500},
    "a fragment a frame": {"x264": "bframes=2:b-adapt=0", "chunk_ms": 100},
}


async def both_modes(api, data, step_type, **options):
    steps = {
        "parts": segment(step_type, 1000, **{"with": options}),
        "whole": {"type": step_type, "with": options},
    }
    return (await api.succeeded(await api.start(steps, await api.upload(data))))["id"]


async def shown(api, data, **options):
    """By time, the number of the frame in the JPEG."""
    run_id = await both_modes(api, data, "sample_frames", **options)
    frames = await api.frames(run_id, "parts")
    assert frames == await api.frames(run_id, "whole")
    assert all(number_shown(grays(jpeg)[0]) == pts_ms // 100 % 40 for _, pts_ms, jpeg in frames)
    return {t_ms: pts_ms // 100 for t_ms, pts_ms, _ in frames}


@pytest.mark.once_on_cluster
@pytest.mark.parametrize("encoding", ENCODINGS)
async def test_a_frame_is_the_picture_on_screen_at_its_time(api, encoding):
    found = await shown(api, clip(audio=False, **ENCODINGS[encoding]), every_ms=330)
    assert found == {t_ms: t_ms // 100 for t_ms in range(0, 6000, 330)}


@pytest.mark.once_on_cluster
@pytest.mark.parametrize("encoding", ENCODINGS)
async def test_each_cut_is_found_once_even_on_a_windows_first_frame(api, encoding):
    data = clip(audio=False, cuts=CUTS, **ENCODINGS[encoding])
    run_id = await both_modes(api, data, "detect_scenes")
    cuts = await api.cuts(run_id, "parts")
    assert [(cut["start_ms"], cut["end_ms"]) for cut in cuts] == [(n * 100, n * 100) for n in CUTS]
    assert cuts == await api.cuts(run_id, "whole")


async def test_a_keyframe_near_enough_stands_in(api):
    found = await shown(api, clip(audio=False), every_ms=900, snap_ms=200)
    assert found == {0: 0, 900: 10, 1800: 20, 2700: 27, 3600: 36, 4500: 45, 5400: 54}


async def test_a_gap_has_no_frames(api):
    init, fragments = split(clip(audio=False))
    found = await shown(api, b"".join([init, *fragments[:2], *fragments[4:]]))
    assert found == {0: 0, 1000: 10, 4000: 40, 5000: 50}


async def test_a_frame_is_never_wider_than_asked_or_than_the_video(api):
    for max_width, shape in [(80, (48, 80)), (640, (96, 160))]:
        run_id = await both_modes(api, clip(1), "sample_frames", max_width=max_width)
        assert grays((await api.frames(run_id, "whole"))[0][2])[0].shape == shape


async def test_frames_before_the_first_keyframe_are_counted_as_damaged(api):
    init, fragments = split(clip(2, audio=False, chunk_ms=500))
    run_id = await both_modes(api, b"".join([init, *fragments[1:]]), "detect_scenes")
    (whole,) = await api.outputs(run_id, "whole")
    assert whole["output"]["metadata"] == {"cut_count": 0, "damaged_frames": 5}


async def test_media_that_cannot_be_decoded_fails_with_no_retry(api):
    data = clip(2, audio=False)
    for packet in packets(data, "video"):
        data = data.replace(packet, random.Random(1).randbytes(len(packet)))
    run = await api.ended(await api.start({"a": {"type": "sample_frames"}}, await api.upload(data)))
    assert (run["error"]["code"], run["steps"][0]["attempt"]) == ("decode_failed", 1)


async def test_probe_tells_what_the_file_holds(api):
    run_id = await api.start({"probe": {"type": "probe"}}, await api.upload(clip(3, audio=False)))
    (found,) = await api.some_outputs(run_id, "probe", 1)
    metadata = found["output"]["metadata"]
    (track,) = metadata.pop("tracks")
    assert (found["window"], track["codec"], track["sample_count"]) == (None, "h264", 30)
    size = {"width": 160, "height": 96}
    assert metadata == {"duration_ms": 3000, "has_video": True, "has_audio": False, **size}
