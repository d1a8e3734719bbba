import pytest

from fragline import AsyncClient
from tests.support import judge
from tests.support.api import segment
from tests.support.media import grays, real

THRESHOLD = 0.02  # low, so that ordinary footage has cuts to compare
SCENES = {"with": {"threshold": THRESHOLD}}
STEPS = {
    "frames": segment("sample_frames", 1000, 500),
    "scenes": segment("detect_scenes", 1000, 500, **SCENES),
    "whole_frames": {"type": "sample_frames"},
    "whole_scenes": {"type": "detect_scenes", **SCENES},
}
# In gray levels. JPEG's colour matrix is not the video's, which alone moves a flat colour by 4.
LIKENESS = 5
# What a player does, and the ffmpeg program only when it is told to.
AS_PLAYED = {
    "frag-av1-one-frame-chunks.mp4": "scale=in_color_matrix=bt709,format=rgb24",
    "iphone-hevc-rotated-metadata-tracks.mov": "zscale=t=linear:npl=203,format=gbrpf32le,"
    "zscale=p=bt709,tonemap=mobius:param=0.5:desat=0:peak=100,zscale=t=bt709,format=rgb24",
}


async def frames_and_cuts(api, path):
    async with AsyncClient(api.key, api.url) as client:
        file = (await client.upload_fragmented(path)).file
    run_id = await api.start(STEPS, file["id"])
    await api.succeeded(run_id)
    frames, cuts = await api.frames(run_id, "frames"), await api.cuts(run_id, "scenes")
    assert frames == await api.frames(run_id, "whole_frames")
    assert cuts == await api.cuts(run_id, "whole_scenes")
    return frames, cuts


def distances(frames, pictures):
    ours = [grays(jpeg, interpolation="AREA", **judge.SIZE)[0] for _, _, jpeg in frames]
    return [judge.distance(*pair) for pair in zip(ours, pictures, strict=True)]


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name",
    [
        "dashcam-highway.mp4",
        "face-then-no-face-late-audio.mov",
        "frag-av1-one-frame-chunks.mp4",
        "frag-hevc-gpac-dash.mp4",
        "frag-hls-multi-trun-captions.mp4",
        "frag-medialive-cmaf-epoch-tfdt.mp4",
        "frag-muxed-base-data-offset-mfra.mp4",
        "frag-rotated-negative-cts.mp4",
        "frag-samples-in-moov-then-moofs.mp4",
        "iphone-hevc-rotated-metadata-tracks.mov",
        "screen-variable-frame-rate.mp4",
        "vp9-moov-at-end.mp4",
    ],
)
@pytest.mark.embedded_only
async def test_frames_and_cuts_equal_file_modes_and_agree_with_ffmpeg(api, name):
    frames, cuts = await frames_and_cuts(api, path := real(name))
    # ffmpeg moves a track later by its most negative composition offset.
    moved_ms = 83.334 if "negative-cts" in name else 0
    pictures = judge.picture_each_second(path, moved_ms, AS_PLAYED.get(name, "null"))
    assert max(distances(frames, pictures)) < LIKENESS

    scores = [(time_ms - moved_ms, score) for time_ms, score in judge.scene_scores(path)]
    for t_ms, pts_ms, _ in frames:
        on_screen_ms = max((at for at, _ in scores if at <= t_ms + 0.01), default=scores[0][0])
        assert pts_ms == pytest.approx(on_screen_ms, abs=0.6)
    expected = [each for each in scores if each[1] >= THRESHOLD]
    assert [cut["start_ms"] for cut in cuts] == pytest.approx([at for at, _ in expected], abs=0.6)
    assert [cut["confidence"] for cut in cuts] == pytest.approx([s for _, s in expected], abs=2e-4)


async def test_a_frame_that_began_before_the_edit_is_left_out_as_by_ffmpeg(api):
    frames, _ = await frames_and_cuts(api, path := real("edit-list-trims-start.mp4"))
    assert [pts_ms for _, pts_ms, _ in frames] == [*range(0, 12_000, 1000)]
    assert max(distances(frames, judge.picture_each_second(path))) < 1
