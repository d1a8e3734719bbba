"""An MP4 with no `moov` is rebuilt with the codec settings of another recording of its stream."""

import io
import random

import av
import pytest

from fragline import AsyncClient, MediaError
from tests.features.recordings.support import (
    H264,
    HEVC,
    REORDERED,
    TWO_CAMERAS,
    box,
    dashcam,
    decoded,
    hashes,
    likeness,
    made,
    pictures,
    place_of,
    ready,
    track,
    unfinished,
    wave,
)
from tests.support.api import MAIN_STEPS, until, warnings_of
from tests.support.media import real
from tests.support.ways import by_tus, by_uploader

pytestmark = pytest.mark.heavy


def whole_pictures(whole, data, number=0):
    """The hashes of the pictures of `whole` whose bytes are all in `data`, as ffmpeg shows them."""
    with av.open(io.BytesIO(whole), options={"ignore_editlist": "1"}) as container:
        packets = [each for each in container.demux(video=number) if each.size]
    end = place_of(whole, b"mdat").start + len(data) - data.index(b"mdat") + 4
    shown = hashes(decoded(whole, f"v:{number}", "-ignore_editlist", "1"))
    in_order = sorted(packets, key=lambda each: each.pts)
    return [crc for crc, each in zip(shown, in_order, strict=True) if each.pos + each.size <= end]


async def rebuilt(api, lender, data):
    await ready(api, await by_tus(api, lender, stream="truck"))
    file = await ready(api, await by_uploader(api, data, stream="truck"))
    assert await api.content(file["id"]) == data
    return file


@pytest.mark.parametrize(
    "options",
    [
        H264,
        REORDERED,
        f"{REORDERED} -slices 3 -x264-params aud=1:repeat-headers=1 -ac 2",
        f"{HEVC} -ar 48000",
        f"{H264} -c:a pcm_s16le -f mov",
    ],
)
async def test_all_whole_pictures_and_the_sound_are_found(api, options):
    whole = made("mp4", options, 6)
    file = await rebuilt(api, made("mp4", options), data := unfinished(whole))
    assert warnings_of(file) == ["index_rebuilt"]
    ours = await pictures(api, file)
    assert hashes(ours) == whole_pictures(whole, data)
    assert [time_ms for time_ms, _ in ours] == [*range(0, 100 * len(ours), 100)]
    proxy = await api.download(f"/files/{file['id']}/proxy", start_ms=0, end_ms=4500)
    assert likeness(wave(proxy)[:70_000], wave(whole)[:70_000]) > 0.99
    await api.succeeded(await api.start(MAIN_STEPS, file["id"]))


@pytest.mark.embedded_only
@pytest.mark.parametrize(
    "name",
    [
        *("dashcam-highway.mp4", "gopro-gps-timecode-tracks.mp4", "quicktime-pcm-audio.mov"),
        *("iphone-hevc-rotated-metadata-tracks.mov", "face-then-no-face-late-audio.mov"),
        *("android-meta.mp4", "iphone-meta.mov", "gopro-hero8-trimmed.mp4"),
        "beferich-j18-trailer.mp4",
    ],
)
async def test_a_real_file_that_is_cut_gives_all_its_whole_pictures(api, name):
    is_dashcam = name.endswith(("meta.mp4", "meta.mov", "trimmed.mp4", "trailer.mp4"))
    whole = (dashcam(name) if is_dashcam else real(name)).read_bytes()
    file = await rebuilt(api, whole, data := unfinished(whole, 0.95))
    assert hashes(await pictures(api, file)) == whole_pictures(whole, data)
    # Nothing says when sound begins that does not begin with the picture.
    assert warnings_of(file) == ["index_rebuilt"] + ["track_dropped"] * ("late-audio" in name)


@pytest.mark.parametrize("left", ["zeros", "noise", "an older recording"])
async def test_what_the_card_held_before_is_no_part_of_it(api, left):
    whole, older = made("mp4", REORDERED), made("mp4", REORDERED, maps="-map 2 -map 1")
    others = {"zeros": bytes(99_999), "noise": random.Random(1).randbytes(99_999)}
    rest, data = others.get(left, older[len(older) * 2 // 5 :]), unfinished(whole, 0.6)
    ours = hashes(await pictures(api, await rebuilt(api, whole, data + rest)))
    expected = whole_pictures(whole, data)
    assert set(expected) <= set(ours)
    assert len(ours) <= len(expected) + (left != "zeros")  # the cut one, filled up with those bytes


async def test_gps_blocks_between_the_pictures_are_no_sound(api):
    whole = made("mp4", f"{H264} -c:a pcm_s16le -f mov")
    with av.open(io.BytesIO(whole)) as container:
        at = [packet.pos for packet in container.demux(video=0)][10]
    data = unfinished(whole, 1)
    file = await rebuilt(api, whole, data[:at] + box(b"free", b"GPS " + bytes(16_000)) + data[at:])
    assert likeness(wave(await track(api, file, "audio"))[:60_000], wave(whole)[:60_000]) > 0.99


async def test_sound_that_cannot_be_told_apart_is_left_out_and_said_to_be(api):
    whole = made("mp4", f"{H264} -c:a libmp3lame")
    file = await rebuilt(api, whole, data := unfinished(whole))
    assert warnings_of(file) == ["index_rebuilt", "track_dropped"]
    assert hashes(await pictures(api, file)) == whole_pictures(whole, data)


@pytest.mark.parametrize("options", [H264, f"{HEVC}:bframes=0"])
async def test_two_cameras_are_told_apart(api, options):
    whole = made("mp4", options, maps=TWO_CAMERAS)
    first = await rebuilt(api, whole, data := unfinished(whole))
    for number, file in enumerate([first, await ready(api, first["sibling_file_ids"][0])]):
        assert hashes(await pictures(api, file)) == whole_pictures(whole, data, number)
        assert warnings_of(file) == ["index_rebuilt"]


async def test_it_is_tried_again_until_a_recording_that_fits_comes(api):
    whole, pipeline = made("mp4", REORDERED), await api.new_pipeline(MAIN_STEPS)
    await ready(api, await by_tus(api, whole, stream="another truck"))
    file_id = await by_tus(api, data := unfinished(whole), stream="truck", pipeline=pipeline)
    error = (await api.settled(file_id))["error"]
    assert error["code"] == "unreadable_media"
    assert "once another recording" in error["message"]
    await api.ended((await api.every("/pipeline-runs"))[0]["id"])
    unfit = (made("mp4", HEVC), made("mp4", REORDERED, size="320x192"), made("mp4", H264))
    for other in (*unfit, whole):
        await ready(api, await by_tus(api, other, stream="truck"))

    async def is_ready():
        return (await api.file(file_id))["status"] == "ready"

    await until(is_ready)
    file = await api.file(file_id)
    assert (file["error"], hashes(await pictures(api, file))) == (None, whole_pictures(whole, data))
    again, failed = await api.every("/pipeline-runs")
    assert (failed["status"], (await api.ended(again["id"]))["status"]) == ("failed", "succeeded")


@pytest.mark.parametrize("options", [H264, HEVC])
@pytest.mark.parametrize("size", ["320x192", "128x96", "160x64"])
async def test_settings_of_another_camera_are_not_taken(api, options, size):
    await ready(api, await by_tus(api, made("mp4", options, size=size), stream="truck"))
    file_id = await by_tus(api, unfinished(made("mp4", options)), stream="truck")
    assert (await api.settled(file_id))["status"] == "failed"


async def test_with_no_stream_it_is_stored_whole_and_the_error_says_what_is_missing(api):
    data = unfinished(made("mp4"))
    async with AsyncClient(api.key, api.url) as client:
        with pytest.raises(MediaError, match=r"no whole 'moov'.* it has no stream"):
            await client.upload_fragmented(io.BytesIO(data))
    assert await api.content((await api.every("/files"))[0]["id"]) == data
