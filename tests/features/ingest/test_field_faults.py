"""What goes wrong with recordings in the field, by each way in."""

import asyncio
import errno
import os

import pytest

from fragline import MediaError
from tests.support import boxes
from tests.support.api import segment, warnings_of
from tests.support.judge import ffmpeg
from tests.support.media import clip, ground_truth, manifest, packets, real, real_names, split
from tests.support.ways import (
    WAYS,
    by_live,
    by_uploader,
    push,
    tus_file,
    tus_offset,
    tus_patch,
    whole_chunk,
    whole_file,
)

BASE = clip(10)
INIT, BODIES = split(BASE)
STEPS = {"frames": segment("sample_frames"), "scenes": segment("detect_scenes")}


@pytest.fixture(params=WAYS)
def send(request, api):
    async def send(data, size=1 << 20):
        return await api.settled(await WAYS[request.param](api, data, size))

    return send


async def samples_of(api, file):
    return [
        track["sample_count"] for track in (await api.read(f"/files/{file['id']}/index")).values()
    ]


def samples_in(data):
    return [len(packets(data, kind)) for kind in ("video", "audio")]


async def test_a_power_cut_keeps_every_whole_fragment(api, send):
    whole = INIT + b"".join(BODIES[:5])
    tails = [BODIES[5][:kept] for kept in (3, 60, len(BODIES[5]) - 1)]
    for tail in (*tails, bytes(4096), BODIES[5][:60] + bytes(4096)):
        file = await send(whole + tail, size=len(whole) + 30)
        assert (file["status"], warnings_of(file)) == ("ready", ["tail_dropped"])
        assert await samples_of(api, file) == samples_in(whole)
        assert (await api.content(file["id"])).startswith(whole)


async def test_a_clock_that_resets_goes_on_from_the_end(api, send):
    file = await send(BASE + b"".join(BODIES))
    assert file["duration_ms"] == pytest.approx(20_000, abs=300)
    assert warnings_of(file) == ["discontinuity"]
    assert await samples_of(api, file) == [2 * count for count in samples_in(BASE)]


async def test_pieces_that_are_no_fragments_give_the_same_file(api, send):
    """Its header says that it lasts no time at all."""
    data = clip(3)
    file = await send(data, size=777)
    assert (file["duration_ms"], file["warnings"]) == (pytest.approx(3000, abs=100), [])
    assert await api.content(file["id"]) == data
    assert await samples_of(api, file) == samples_in(data)


async def test_odd_boxes_between_the_fragments_are_kept(api, send):
    padded = boxes.muxed(1000) + boxes.box(b"free")
    open_ended = boxes.muxed(2000).replace(b"\0\0\0\x58mdat", b"\0\0\0\0mdat")
    data = boxes.init() + boxes.box(b"mdat") + boxes.muxed(0) + padded + open_ended
    file = await send(data, size=500)
    assert (file["duration_ms"], file["warnings"]) == (3000, [])
    assert await api.content(file["id"]) == data


async def test_windows_flow_after_the_audio_has_ended(api):
    sources = ("-f", "lavfi", "-i", "testsrc2=160x90:r=5", "-f", "lavfi", "-i", "sine=r=16000:d=3")
    fragmented = ("-movflags", "frag_keyframe+empty_moov+default_base_moof", "-f", "mp4", "-")
    data = ffmpeg(*sources, "-t", 60, "-preset", "ultrafast", "-g", 5, *fragmented)
    pipeline = await api.new_pipeline({"frames": segment("sample_frames", 10_000)})
    status = (await push(api, "cam", data, more="1", pipeline=pipeline)).ok()
    assert status["watermark_ms"] >= 59_000
    await api.some_outputs(status["run_id"], "frames", 5)
    (await push(api, "cam", b"")).ok()
    await api.succeeded(status["run_id"])
    assert (await api.outputs(status["run_id"], "frames"))[-1]["window"]["end_ms"] >= 60_000


async def test_a_gop_of_minutes_gives_every_window_and_frame(api):
    data = clip(120, audio=False, gop=9999, chunk_ms=1000, movflags="empty_moov+default_base_moof")
    run_id = await api.start({"a": segment("sample_frames", 10_000)}, await by_live(api, data))
    await api.succeeded(run_id)
    outputs = await api.outputs(run_id, "a")
    assert [each["output"]["metadata"]["frame_count"] for each in outputs] == [10] * 12


async def test_telemetry_and_pcm_are_kept_as_they_are(api, send):
    gopro = await send(real("gopro-gps-timecode-tracks.mp4").read_bytes())
    assert [track["type"] for track in gopro["tracks"]] == ["video", "audio", *["data"] * 3]
    pcm = await send(data := real("quicktime-pcm-audio.mov").read_bytes())
    assert [track["codec"] for track in pcm["tracks"]] == ["h264", "pcm"]
    assert (warnings_of(pcm), await api.content(pcm["id"])) == ([], data)


async def test_each_dropped_track_is_reported(api, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip(2))
    (tmp_path / "gps.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\n52.5N 13.4E\n")
    inputs = ("-i", tmp_path / "a.mp4", "-i", tmp_path / "gps.srt")
    data = ffmpeg(*inputs, *("-map", 0, "-map", 1, "-map", 1), "-c", "copy", "-f", "matroska", "-")
    (warning,) = (await api.file(await by_uploader(api, data)))["warnings"]
    assert (warning["code"], warning["count"]) == ("track_dropped", 2)
    assert warning["message"].count("subtitle") == 2


async def test_a_full_disk_is_a_507_and_acknowledges_nothing(api, site, monkeypatch):
    if site:
        pytest.skip("the media is not on this disk")

    def write_nothing(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    by_fragments, by_tus = await api.new_file(INIT), await tus_file(api, len(BASE))
    whole = await whole_file(api, len(BASE))
    with monkeypatch.context() as full:
        full.setattr("ingest.live.connection.PATIENCE_S", 0)
        full.setattr(os, "pwritev", write_nothing)
        for reply in (
            await api.put_fragment(by_fragments, 0, BODIES[0]),
            await tus_patch(api, by_tus, 0, BASE),
            await whole_chunk(api, whole, 0, BASE, len(BASE)),
            await push(api, "cam", BASE),
        ):
            assert (reply.refusal, reply.headers["Retry-After"]) == ((507, "storage_full"), "30")
    assert (await api.file(by_fragments))["fragment_count"] == await tus_offset(api, by_tus) == 0
    assert (await api.read("/ingest/cam"))["error"]["code"] == "storage_full"
    (await whole_chunk(api, whole, 0, BASE, len(BASE))).ok(201)
    assert await api.content(whole) == BASE


@pytest.mark.heavy
@pytest.mark.embedded_only
@pytest.mark.parametrize("name", real_names("[!m]*", "mpeg*"))
async def test_each_real_file_ends_as_its_manifest_expects(api, client, name):
    data = (path := real(name)).read_bytes()
    whole = await api.settled(await WAYS["whole"](api, data, 400_000))
    assert await api.content(whole["id"]) == data
    if "two-video-tracks" in name:  # which its manifest has as refused
        assert (whole["status"], len(whole["sibling_file_ids"])) == ("ready", 1)
        return
    if manifest(name)["expect"] == "refuse":
        code = "encrypted_media"
        assert whole["error"]["code"] == code
        with pytest.raises(MediaError, match=code):
            await client.upload_fragmented(path)
        return
    uploaded = await api.settled((await client.upload_fragmented(path)).file["id"])
    media = [t for t in ground_truth(name)["tracks"] if t["type"] in ("video", "audio")]
    length_ms = max(t["end_ms"] for t in media) - min(t["start_ms"] for t in media)
    assert whole["duration_ms"] == uploaded["duration_ms"] == pytest.approx(length_ms, abs=70)
    results = []
    for run_id in await asyncio.gather(*(api.start(STEPS, f["id"]) for f in (whole, uploaded))):
        await api.succeeded(run_id)
        results.append((await api.frames(run_id, "frames"), await api.cuts(run_id, "scenes")))
    assert results[0] == results[1]
    assert bool(results[0][0]) == any(track["type"] == "video" for track in media)
