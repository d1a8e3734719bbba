"""The ffmpeg program reads the upload, its HLS and its DASH, and must find the same in all."""

import asyncio
import re
from fractions import Fraction

import numpy as np
import pytest

from tests.features.playback.support import DASH, HLS, LEAD_S, link
from tests.features.recordings import support as recordings
from tests.support.judge import ffmpeg
from tests.support.media import FRAGMENTED, clip, need_ffmpeg, real
from tests.support.ways import by_whole

pytestmark = pytest.mark.embedded_only

DELAYED = "frag_keyframe+delay_moov+default_base_moof"  # which keeps edit lists
PICTURE = ("-f", "lavfi", "-i", "testsrc2=s=160x90:r=10:d=6")
SOUND = ("-f", "lavfi", "-i", "anoisesrc=r=16000:d=3:seed=1")
EXACT_TIMES = ("-fps_mode", "passthrough", "-enc_time_base", -1)
H264 = ("-c:v", "libx264", "-preset", "ultrafast", "-g", 10)


def encoded(*arguments):
    return ffmpeg(*arguments, "-frag_duration", 10**6, "-movflags", DELAYED, "-f", "mp4", "-")


def frames_in(listing):
    """Each one's time in seconds, and its checksum."""
    unit = Fraction(re.search(r"#tb 0: (\S+)", listing)[1])
    rows = [line.split(",") for line in listing.splitlines() if not line.startswith("#")]
    return [(float(int(row[2]) * unit), row[5]) for row in rows]


async def read_three_ways(api, path, folder, decodes):
    """By kind of track, the frames of the upload, of its HLS and of its DASH."""
    need_ffmpeg()
    file = await api.settled(await by_whole(api, path.read_bytes()))
    kinds = [kind for kind in ("video", "audio") if kind in {t["type"] for t in file["tracks"]}]
    # It ends all of a DASH input with the first track that ends, so each track gets an input.
    sources = [
        path,
        await link(api, file["id"], HLS),
        *[await link(api, file["id"], DASH)] * len(kinds),
    ]
    arguments = [word for source in sources for word in ("-threads", 1, "-i", source)]
    listings = {kind: [folder / f"{kind}{n}" for n in range(3)] for kind in kinds}
    for position, kind in enumerate(kinds):
        for source, listing in zip((0, 1, 2 + position), listings[kind], strict=True):
            track = ("-map", f"{source}:{kind[0]}", *EXACT_TIMES)
            # Decoded sound depends on what came before it, so its coded bytes are compared.
            copy = () if decodes and kind == "video" else ("-c", "copy")
            arguments += [*track, *copy, "-f", "framecrc", listing]
            arguments += [*track, "-f", "null", "-"] if decodes and copy else []
    process = await asyncio.create_subprocess_exec(
        *map(str, ("ffmpeg", "-nostdin", "-v", "error", "-copyts", *arguments)),
        stderr=asyncio.subprocess.PIPE,
    )
    assert ((await process.communicate())[1].decode(), process.returncode) == ("", 0)
    return {kind: [frames_in(each.read_text()) for each in listings[kind]] for kind in kinds}


def shifts_s(read, padded=None):
    """By kind, the one amount by which every frame was moved."""
    found = {}
    for kind, (uploaded, by_hls, by_dash) in read.items():
        assert by_hls == by_dash
        played = by_hls[-len(uploaded) :] if kind == padded else by_hls
        assert [checksum for _, checksum in played] == [checksum for _, checksum in uploaded]
        moved_s = [after[0] - before[0] for before, after in zip(uploaded, played, strict=True)]
        assert max(moved_s) - min(moved_s) < 0.001
        found[kind] = moved_s[0]
    return found


MADE = {
    "muxed": clip,
    "separate tracks": lambda: clip(movflags=FRAGMENTED + "+separate_moof"),
    "video only": lambda: clip(audio=False),
    "audio only": lambda: encoded(*SOUND),
    "late audio": lambda: encoded(*PICTURE, "-itsoffset", 3, *SOUND, *H264),
    "B-frames": lambda: clip(movflags=DELAYED, x264="bframes=3:b-adapt=0:open-gop=1"),
    "one long GOP": lambda: clip(24, x264="bframes=3:b-adapt=0", gop=999, chunk_ms=700),
}


@pytest.mark.parametrize("name", MADE)
async def test_every_frame_decodes_in_sync(api, tmp_path, name):
    (tmp_path / "in.mp4").write_bytes(MADE[name]())
    read = await read_three_ways(api, tmp_path / "in.mp4", tmp_path, decodes=True)
    shifts = shifts_s(read, padded="audio" if name == "late audio" else None)
    assert shifts == pytest.approx(dict.fromkeys(read, min(shifts.values())), abs=0.001)
    first_s = min(by_hls[0][0] for _, by_hls, _ in read.values())
    assert LEAD_S - 0.15 < first_s < LEAD_S + 0.001  # an encoder's priming is before zero


@pytest.mark.parametrize(
    ("name", "picture_early_s"),
    [
        ("face-then-no-face-late-audio.mov", 0),
        ("frag-medialive-cmaf-epoch-tfdt.mp4", 0),
        ("frag-muxed-base-data-offset-mfra.mp4", 0),
        ("frag-timestamp-gap.mp4", 0),
        # In the upload, ffmpeg delays the picture by its most negative composition offset.
        ("frag-rotated-negative-cts.mp4", 2 / 24),
    ],
)
async def test_real_media_keeps_every_sample_in_sync(api, tmp_path, name, picture_early_s):
    read = await read_three_ways(api, real(name), tmp_path, decodes=False)
    shifts = shifts_s(read, padded="audio" if "late-audio" in name else None)
    if "audio" in shifts:
        assert shifts["audio"] - shifts["video"] == pytest.approx(picture_early_s, abs=0.001)


async def test_a_late_picture_is_led_by_its_first_frame(api, tmp_path):
    reordered = ("-c:v", "libx264", "-fps_mode", "passthrough")
    (tmp_path / "in.mp4").write_bytes(encoded("-itsoffset", 2, *PICTURE, *SOUND, *reordered))
    read = await read_three_ways(api, tmp_path / "in.mp4", tmp_path, decodes=True)
    uploaded, *played = read["video"]
    for frames in played:
        assert frames[:2] == [(pytest.approx(LEAD_S + n, abs=0.1), uploaded[0][1]) for n in (0, 1)]
    shifts = shifts_s(read, padded="video")
    assert shifts["video"] == pytest.approx(shifts["audio"], abs=0.001)


@pytest.mark.parametrize(
    ("codec", "channels"), [("aac", 1), ("aac", 2), ("aac", 6), ("libopus", 2)]
)
async def test_late_sound_is_led_by_silence(api, codec, channels):
    sound = ("-c:a", codec, "-ac", channels)
    file_id = await api.upload(encoded(*PICTURE, "-itsoffset", 3, *SOUND, *H264, *sound))
    plain = ("-vn", "-ar", 1000, "-ac", 1, "-f", "f32le", "-")
    raw = await asyncio.to_thread(ffmpeg, "-xerror", "-i", await link(api, file_id, HLS), *plain)
    heard = np.abs(np.frombuffer(raw, np.float32))  # with no regard to times, one sample each ms
    assert heard[:2800].max() < 1e-6
    assert 2950 < np.argmax(heard > 0.01) < 3050


@pytest.mark.parametrize(
    ("suffix", "sound"), [("mov", "-c:a pcm_s16le"), ("ts", "-c:a mp2 -ar 44100 -ac 2")]
)
async def test_sound_that_no_player_streams_comes_as_aac_with_no_seams(api, suffix, sound):
    data = recordings.made(suffix, f"{recordings.H264} {sound}", 25)
    file = await api.settled(await by_whole(api, data))
    url = await link(api, file["id"], "hls/2.m3u8")
    raw = await asyncio.to_thread(ffmpeg, "-i", url, "-ac", 1, "-ar", 16000, "-f", "f32le", "-")
    heard, given = np.frombuffer(raw, np.float32), recordings.wave(data)
    # It begins with the frame before the one in which the file does.
    early = max(range(2048), key=lambda count: heard[count:][:8000] @ given[:8000])
    errors = (heard[early:][:390_000] - given[:390_000]).reshape(-1, 1000).std(axis=1)
    assert errors.max() < 0.2 * given.std()
