"""The limits of what is decoded, served and exchanged with services.

Those that would take a day of media to reach are moved to just what a small file needs.
"""

import io

import av
import numpy as np
import pytest
from aiohttp import web

from stepruntime.convert.remux.survey import survey
from stepruntime.errors import StepError
from tests.support.media import FRAGMENTED, clip
from tests.support.service import calling, note, serving

pytestmark = pytest.mark.embedded_only

TOO_LARGE = (413, "too_large")


async def test_a_clip_has_so_many_samples(api, monkeypatch):
    path = f"/files/{await api.synthetic(2)}/clip"
    monkeypatch.setattr("store.media.clip.MAX_CLIP_SAMPLES", 40)
    assert (await api.get(path)).status == 200
    monkeypatch.setattr("store.media.clip.MAX_CLIP_SAMPLES", 39)
    assert (await api.get(path)).refusal == TOO_LARGE


async def test_a_playlist_has_so_many_segments(api, monkeypatch):
    async def playlist():
        return await api.get(f"/files/{await api.synthetic(6)}/hls/1.m3u8")

    monkeypatch.setattr("store.media.playback.plan.MOST_SEGMENTS", 3)
    assert (await playlist()).body.count(b"#EXTINF") == 3
    monkeypatch.setattr("store.media.playback.plan.MOST_SEGMENTS", 2)
    assert (await playlist()).refusal == TOO_LARGE


async def test_a_callback_has_4_mib(api):
    async with serving(lambda _: 202) as service:
        await api.register("/pipeline-endpoints", service)
        await api.start({"a": calling(service.id)}, await api.synthetic(1))
        (heard,) = await service.has_heard(1)
        url, body = heard["callback"]["url"], b'{"status": "heartbeat"}'.ljust(4 << 20)
        (await api.send("POST", url, data=io.BytesIO(body))).ok()
        assert (await api.send("POST", url, data=io.BytesIO(body + b" "))).refusal == TOO_LARGE


async def failure_of(api, steps, file_id):
    error = (await api.ended(await api.start(steps, file_id)))["error"]
    return error and error["code"]


@pytest.mark.parametrize(("extra", "failure"), [(0, None), (1, "invalid_output")])
async def test_an_endpoints_answer_has_4_mib(api, extra, failure):
    async with serving(lambda _: web.Response(body=b"{}".ljust((4 << 20) + extra))) as service:
        await api.register("/pipeline-endpoints", service)
        assert await failure_of(api, {"a": calling(service.id)}, await api.synthetic(1)) == failure


@pytest.mark.parametrize(("last_count", "failure"), [(4, None), (5, "input_too_large")])
async def test_a_request_to_an_endpoint_has_16_mib(api, last_count, failure):
    def talk(heard):
        said = note("a", heard["window"]["start_ms"], text="a" * 10_000)
        return {"annotations": [said] * (104 if heard.index < 16 else last_count)}

    async with serving(talk) as first, serving(lambda _: {}) as second:
        for service in (first, second):
            await api.register("/pipeline-endpoints", service)
        steps = {"a": calling(first.id, 1000), "b": calling(second.id, needs=["a"])}
        run = await api.ended(await api.start(steps, await api.synthetic(17)))
    assert (run["error"] and run["error"]["code"], run["steps"][1]["attempt"]) == (failure, 1)
    is_near_limit = [0 <= (16 << 20) - len(heard.body) < 10_000 for heard in second.heard]
    assert is_near_limit == ([] if failure else [True])


async def test_a_request_to_an_endpoint_lists_so_many_frames(api, monkeypatch):
    file_id = await api.upload(clip(3, audio=False))
    async with serving(lambda _: {}) as service:
        await api.register("/pipeline-endpoints", service)
        steps = {"a": {"type": "sample_frames"}, "b": calling(service.id, needs=["a"])}
        for limit in (3, 2):
            monkeypatch.setattr("stepruntime.steps.endpoint.MAX_FRAMES", limit)
            await api.succeeded(await api.start(steps, file_id))
    listed = [heard["media"] for heard in service.heard]
    assert [(len(each["frames"]), each["frames_truncated"]) for each in listed] == [
        (3, False),
        (2, True),
    ]


def flickering(frame_count, width=16, height=16):
    """Each picture after the first is a cut."""
    out = io.BytesIO()
    with av.open(out, "w", format="mp4", options={"movflags": FRAGMENTED}) as container:
        stream = container.add_stream("libx264", rate=100, options={"preset": "ultrafast"})
        stream.width, stream.height, stream.pix_fmt = width, height, "gray"
        stream.codec_context.thread_count = 1
        for number in range(frame_count):
            luma = np.full((height, width), (0, 60, 180, 120)[number % 4], np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(luma, "gray")))
        container.mux(stream.encode(None))
    return out.getvalue()


@pytest.mark.heavy
async def test_an_output_has_10_000_cuts(api):
    steps = {"a": {"type": "detect_scenes"}}
    run = await api.succeeded(await api.start(steps, await api.upload(flickering(10_001))))
    assert len(await api.cuts(run["id"], "a")) == 10_000
    assert await failure_of(api, steps, await api.upload(flickering(10_002))) == "output_too_large"


@pytest.mark.heavy
@pytest.mark.parametrize(("height", "failure"), [(8192, None), (8208, "decode_failed")])
async def test_a_decoder_takes_8192_by_8192_pixels(api, height, failure):
    file_id = await api.upload(flickering(1, 8192, height))
    assert await failure_of(api, {"a": {"type": "sample_frames"}}, file_id) == failure


def black_recording(width, height):
    out = io.BytesIO()
    with av.open(out, "w", format="nut") as container:
        stream = container.add_stream("png", rate=1, options={"compression_level": "1"})
        stream.width, stream.height, stream.pix_fmt = width, height, "monob"
        picture = av.VideoFrame(width, height, "monob")
        picture.planes[0].update(bytes(picture.planes[0].buffer_size))
        container.mux([*stream.encode(picture), *stream.encode(None)])
    return out


def test_a_picture_has_8192_by_8192_pixels():
    (track,) = survey(black_recording(8192, 8192), lambda: None).tracks
    assert track.first_frame.height == 8192
    with pytest.raises(StepError, match="pixels") as refused:
        survey(black_recording(8192, 8193), lambda: None)
    assert refused.value.code == "unsupported_codec"
