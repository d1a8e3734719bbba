"""The limits of what is decoded, served and exchanged with services.

Those that would take a day of media to reach are moved to just what a small file needs.
"""

import io

import av
import pytest

from stepruntime.errors import StepError
from stepruntime.remux.survey import survey
from tests.support.service import calling, serving

pytestmark = pytest.mark.embedded_only

TOO_LARGE = (413, "too_large")


async def test_a_clip_has_so_many_samples(api, monkeypatch):
    path = f"/files/{await api.synthetic(2)}/clip"
    monkeypatch.setattr("store.clip.MAX_CLIP_SAMPLES", 40)
    assert (await api.get(path)).status == 200
    monkeypatch.setattr("store.clip.MAX_CLIP_SAMPLES", 39)
    assert (await api.get(path)).refusal == TOO_LARGE


async def test_a_playlist_has_so_many_segments(api, monkeypatch):
    async def playlist():
        return await api.get(f"/files/{await api.synthetic(6)}/hls/1.m3u8")

    monkeypatch.setattr("store.playback.plan.MOST_SEGMENTS", 3)
    assert (await playlist()).body.count(b"#EXTINF") == 3
    monkeypatch.setattr("store.playback.plan.MOST_SEGMENTS", 2)
    assert (await playlist()).refusal == TOO_LARGE


async def test_a_callback_has_4_mib(api):
    async with serving(lambda _: 202) as service:
        await api.register("/pipeline-endpoints", service)
        await api.start({"a": calling(service.id)}, await api.synthetic(1))
        (heard,) = await service.has_heard(1)
        url, body = heard["callback"]["url"], b'{"status": "heartbeat"}'.ljust(4 << 20)
        (await api.send("POST", url, data=io.BytesIO(body))).ok()
        assert (await api.send("POST", url, data=io.BytesIO(body + b" "))).refusal == TOO_LARGE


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
