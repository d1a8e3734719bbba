"""Excerpts and clips of what real cameras and muxers write."""

import io

import av
import pytest

from fragline.excerpt.reader import ExcerptReader, excerpt_of
from tests.features.clips.support import STREAM, at, made
from tests.support.media import real
from tests.support.ways import by_uploader

pytestmark = [pytest.mark.heavy, pytest.mark.embedded_only]

NAMES = """
    gopro-gps-timecode-tracks.mp4 dashcam-highway.mp4 face-then-no-face-late-audio.mov
    frag-muxed-base-data-offset-mfra.mp4 mpegts-33bit-rollover.ts screen-variable-frame-rate.mp4
    frag-medialive-cmaf-epoch-tfdt.mp4 frag-hevc-gpac-dash.mp4 frag-rotated-negative-cts.mp4
    refuse-two-video-tracks.mp4 frag-av1-one-frame-chunks.mp4 vp9-moov-at-end.mp4
    frag-timestamp-gap.mp4 quicktime-pcm-audio.mov frag-hls-multi-trun-captions.mp4
    frag-samples-in-moov-then-moofs.mp4 frag-muxed-no-tfdt.mp4 edit-list-trims-start.mp4
    iphone-hevc-rotated-metadata-tracks.mov frag-gpac-styp-sidx-emsg.mp4 frag-per-track-moofs.mp4
"""


@pytest.mark.parametrize("name", NAMES.split())
async def test_a_clip_has_the_spans_frames_from_an_excerpt_as_from_the_whole(api, name):
    path = real(name)
    whole = await api.settled(
        await by_uploader(api, path.read_bytes(), stream=STREAM, recorded_at=at(0))
    )
    length_ms = min(next(t["duration_ms"] for t in whole["tracks"] if t["type"] == "video"), 12_000)
    span = (length_ms * 45 // 100, length_ms * 85 // 100)
    with path.open("rb") as file:
        excerpt = excerpt_of(file.fileno(), span)
        data = ExcerptReader(file.fileno(), excerpt).read()
    cut = await api.settled(await by_uploader(api, data, stream="cut", recorded_at=at(0)))
    assert (cut["status"], cut["duration_ms"]) == (
        "ready",
        pytest.approx(excerpt.span[1] - excerpt.span[0], abs=400),
    )
    for each, skipped_ms in ((whole, 0), (cut, excerpt.span[0])):  # above what a `prft` says
        (
            await api.send(
                "PATCH", f"/files/{each['id']}", json={"recorded_at": at(skipped_ms / 1000)}
            )
        ).ok()

    times = await api.read(f"/files/{whole['id']}/frame-times", start_ms=0, end_ms=span[1])
    expected_ms = [each - span[0] for each in times["times_ms"] if span[0] <= each < span[1]]
    pictures = []
    for stream in (STREAM, "cut"):
        part = (await made(api, span[0] / 1000, span[1] / 1000, stream=stream))["files"][0]
        assert (await api.file(part["file_id"]))["warnings"] == []
        shown = await api.read(f"/files/{part['file_id']}/frame-times")
        assert shown["times_ms"] == pytest.approx(expected_ms, abs=1)
        with av.open(io.BytesIO(await api.content(part["file_id"]))) as container:
            pictures.append(
                [
                    f.to_ndarray(width=64, height=64, format="gray")
                    for f in container.decode(video=0)
                ]
            )
        assert len(pictures[-1]) == len(expected_ms)
    assert all(abs(a.astype(int) - b).mean() < 1 for a, b in zip(*pictures, strict=True))
