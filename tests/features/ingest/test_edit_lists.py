"""What an edit list trims is gone from every way out. The ffmpeg program says what is left."""

import asyncio
import io
import re
import struct
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import pytest

from stepruntime.convert import fragmenter
from tests.features.playback.support import (
    DASH,
    HLS,
    durations_s,
    link,
    samples_in,
    text_at,
    urls_in,
)
from tests.support import boxes
from tests.support.api import segment, warnings_of
from tests.support.edits import with_edits
from tests.support.judge import ffmpeg
from tests.support.media import clip, packets, real, split
from tests.support.ways import WAYS, by_uploader, by_whole

pytestmark = pytest.mark.embedded_only

DELAYED = "frag_keyframe+delay_moov+default_base_moof"
RATE = 16_000
# A tone that rises by 100 Hz each 100 ms, so that sound tells its time as the bar does.
RISING = f"aevalsrc='sin(2*PI*t*(500+100*floor(t*10)))/2':s={RATE}:d=4"
TRIMS = {"end": [(0, 2300)], "both ends": [(1500, 3200)]}
CUTS = {
    "middle": [(0, 1300), (2500, 4000)],
    "reordered": [(2000, 3500), (400, 1200), (400, 1200)],
}


@cache
def whole(sound="aac"):
    """4 s in GOPs of 1 s, with B-frames."""
    with TemporaryDirectory() as folder:
        silent, path = Path(folder, "silent.mp4"), Path(folder, "whole.mov")
        silent.write_bytes(clip(4, audio=False, movflags="", x264="bframes=3:b-adapt=0"))
        ffmpeg("-i", silent, "-f", "lavfi", "-i", RISING, "-c:v", "copy", "-c:a", sound, path)
        return path.read_bytes()


def numbers_in(spans_ms):
    return [at // 100 for start, end in spans_ms for at in range(start, end, 100)]


def number_of(picture):
    return int(np.argmax(picture[4:12].reshape(8, 40, 4).mean(axis=(0, 2))))


async def seen(source):
    raw = ("-an", "-fps_mode", "passthrough", "-pix_fmt", "gray", "-f", "rawvideo", "-")
    pictures = np.frombuffer(await asyncio.to_thread(ffmpeg, "-i", source, *raw), np.uint8)
    return [number_of(each) for each in pictures.reshape(-1, 96, 160)]


async def heard(source):
    """For each whole 100 ms, the number of the picture that was recorded with it."""
    raw = await asyncio.to_thread(ffmpeg, "-i", source, "-vn", "-f", "f32le", "-")
    sound = np.frombuffer(raw, np.float32)
    tenths = sound[: len(sound) // 1600 * 1600].reshape(-1, 1600)
    return [round(np.argmax(abs(np.fft.rfft(each))) / 10) - 5 for each in tenths]


async def sampled(api, file_id):
    run_id = await api.start(
        {"f": segment("sample_frames", **{"with": {"every_ms": 100}})}, file_id
    )
    await api.succeeded(run_id)
    found = []
    for t_ms, _, jpeg in await api.frames(run_id, "f"):
        (frame,) = av.CodecContext.create("mjpeg", "r").decode(av.Packet(jpeg))
        found.append((t_ms, number_of(frame.to_ndarray(format="gray"))))
    return found


async def saved(api, path, folder):
    (file := folder / "saved.mp4").write_bytes(await api.download(path))
    return file


def fragmented(data):
    ((_, init_bytes, pieces),) = fragmenter.fragmented(io.BytesIO(data), [])
    return init_bytes + b"".join(piece.data for piece in pieces)


@pytest.mark.parametrize("spans_ms", (TRIMS | CUTS).values(), ids=TRIMS | CUTS)
async def test_what_was_trimmed_is_not_counted_sampled_or_clipped(api, tmp_path, spans_ms):
    (source := tmp_path / "in.mov").write_bytes(data := with_edits(whole(), *spans_ms))
    assert (kept := await seen(source)) == numbers_in(spans_ms)
    file = await api.settled(file_id := await by_whole(api, data))
    assert (file["duration_ms"], await api.content(file_id)) == (len(kept) * 100, data)
    assert await sampled(api, file_id) == [(n * 100, number) for n, number in enumerate(kept)]
    times = await api.read(f"/files/{file_id}/frame-times")
    assert times["times_ms"] == [*range(0, len(kept) * 100, 100)]
    cut = await saved(api, f"/files/{file_id}/clip", tmp_path)
    assert (await seen(cut), await heard(cut)) == (kept, kept)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("spans_ms", [TRIMS["both ends"], CUTS["middle"]], ids=["ends", "middle"])
async def test_every_way_in_heeds_the_edit_list(api, way, spans_ms):
    ordinary = with_edits(whole(), *spans_ms)
    forms = [ordinary] if way == "whole" else [fragmented(ordinary), ordinary]
    for data in forms[: 2 if way == "uploader" else 1]:
        file = await api.settled(await WAYS[way](api, data))
        assert file["duration_ms"] == len(numbers_in(spans_ms)) * 100
        assert warnings_of(file) == (["track_reencoded"] if spans_ms[1:] else [])


async def test_an_init_with_parts_to_join_is_refused_with_the_way_out(api):
    init, _ = split(fragmented(with_edits(whole(), *CUTS["middle"])))
    reply = await api.put(f"/files/{await api.new_file()}/init", init)
    assert reply.refusal == (422, "unsupported_edits")
    assert "Send the file whole" in reply.json["message"]


async def test_a_trim_is_heeded_where_the_sound_must_be_encoded(api, tmp_path):
    file_id = await by_uploader(api, with_edits(whole("pcm_s16le"), *TRIMS["both ends"]))
    assert (await api.settled(file_id))["duration_ms"] == 1700
    cut, kept = await saved(api, f"/files/{file_id}/clip", tmp_path), [*range(15, 32)]
    assert (await seen(cut), await heard(cut)) == (kept, kept)


async def test_an_empty_edit_between_parts_is_a_gap(api):
    file_id = await by_whole(api, with_edits(whole(), (0, 300), (None, 2000), (3000, 3200)))
    assert (await api.settled(file_id))["duration_ms"] == 2500
    assert await sampled(api, file_id) == [(0, 0), (100, 1), (200, 2), (2300, 30), (2400, 31)]


async def played(api, file_id):
    """By track, the length of its playlist, and when each of its samples is played."""
    master = await link(api, file_id, HLS)
    found = {}
    for url in urls_in(await text_at(api, master), master):
        playlist = await text_at(api, url)
        init, *segments = [await api.download(each) for each in urls_in(playlist, url)]
        timescale = int.from_bytes(init[init.index(b"mdhd") + 24 :][:4])
        ticks = sorted(time for each in segments for time, _ in samples_in(each))
        kind = "video" if b"vide" in init else "audio"
        found[kind] = sum(durations_s(playlist)), [time / timescale for time in ticks]
    return found


async def test_joined_parts_play_as_they_were_edited(api):
    await api.settled(file_id := await by_whole(api, with_edits(whole(), *CUTS["middle"])))
    for path in (HLS, DASH):
        assert await seen(await link(api, file_id, path)) == numbers_in(CUTS["middle"])


async def test_a_trimmed_end_is_not_played(api, tmp_path):
    await api.settled(file_id := await by_whole(api, with_edits(whole(), (0, 2500))))
    for path in (HLS, DASH):
        assert await seen(await link(api, file_id, path)) == [*range(25)]
    assert await seen(await saved(api, f"/files/{file_id}/tracks/1", tmp_path)) == [*range(25)]
    assert max(await heard(await saved(api, f"/files/{file_id}/tracks/2", tmp_path))) == 24
    assert [length_s for length_s, _ in (await played(api, file_id)).values()] == pytest.approx(
        [2.5, 2.5], abs=0.07
    )


async def test_pictures_that_only_the_decoder_needs_take_no_time_in_a_player(api):
    await api.settled(file_id := await by_whole(api, with_edits(whole(), (1500, 3200))))
    tracks = await played(api, file_id)
    (length_s, times_s), (sound_length_s, sound_times_s) = tracks["video"], tracks["audio"]
    assert (length_s, sound_length_s) == pytest.approx((1.7, 1.7))
    # Picture 31 is left out, as it refers to the trimmed picture 34.
    assert await seen(await link(api, file_id, HLS)) == [*range(10, 31)]
    zero_s = times_s[5]
    assert times_s == pytest.approx([zero_s + max(n, 0) / 10 for n in range(-5, 16)], abs=0.001)
    assert zero_s <= sound_times_s[0] < sound_times_s[-1] < zero_s + 1.7
    manifest = await text_at(api, await link(api, file_id, DASH))
    assert float(re.search(r'PresentationDuration="PT(.+?)S', manifest)[1]) < 1.702


async def test_a_picture_that_began_before_the_edit_is_trimmed(api):
    file_id = await by_whole(api, real("edit-list-trims-start.mp4").read_bytes())
    assert (await api.settled(file_id))["duration_ms"] == 12_000
    length_s, times_s = (await played(api, file_id))["video"]
    assert (length_s, [at - times_s[-12] for at in times_s[-12:]]) == (12, [*range(12)])
    assert times_s[0] == pytest.approx(times_s[-12], abs=0.001)


async def test_a_long_still_that_began_before_the_edit_stays(api):
    file_id = await api.new_file(boxes.init(["vide"], edits={1: [(0, 2000)]}))
    await api.put_fragments(file_id, [boxes.fragment(boxes.run(1, 0, 20_000, 10_000))])
    await api.seal(file_id, 1)
    assert (await api.settled(file_id))["duration_ms"] == 18_000


@pytest.mark.parametrize(
    ("movflags", "edit_ms", "header_ms"),
    [(DELAYED, 0, 0), (DELAYED, 1000, 0), (DELAYED, 1000, 1000), ("frag_keyframe", 800, 1000)],
)
async def test_an_edit_written_before_the_fragments_cuts_none_off(
    api, tmp_path, movflags, edit_ms, header_ms
):
    (source := tmp_path / "in.mov").write_bytes(whole())
    flags = ("-use_editlist", 1, "-movflags", movflags, "-video_track_timescale", 1000)
    data = bytearray(ffmpeg("-i", source, "-an", "-c", "copy", *flags, "-f", "mp4", "-"))
    struct.pack_into(">I", data, data.index(b"elst") + 12, edit_ms)
    struct.pack_into(">I", data, data.index(b"mdhd") + 20, header_ms)
    assert (await api.settled(await by_whole(api, bytes(data))))["duration_ms"] == 4000


@pytest.mark.parametrize("name", ["dashcam-highway.mp4", "gopro-gps-timecode-tracks.mp4"])
async def test_a_cameras_own_edit_list_cuts_off_no_sample(api, name):
    data = real(name).read_bytes()
    await api.settled(file_id := await by_uploader(api, data))
    counts = {
        t["type"]: t["sample_count"] for t in (await api.read(f"/files/{file_id}/index")).values()
    }
    for kind in ("video", "audio"):
        assert counts.get(kind, 0) == len(packets(data, kind))


@pytest.mark.parametrize("spans_ms", [[(0, 3999)], [(0, 1500), (1500, 4000)]])
async def test_an_edit_list_that_trims_nothing_changes_nothing(api, spans_ms):
    file = await api.settled(await by_uploader(api, with_edits(whole(), *spans_ms)))
    assert (file["duration_ms"], file["warnings"]) == (4000, [])
    assert await api.every(f"/files/{file['id']}/fragments") == []  # so it was not converted
