"""Frames, and what detectors see, look as a player shows them."""

import io

import av
import numpy as np
import pytest

from stepruntime.decode.video.display import Display
from tests.support.judge import ffmpeg
from tests.support.media import SHARED_MEDIA, need
from tests.support.ways import by_whole

pytestmark = pytest.mark.embedded_only

GREEN, SKIN = (30, 200, 60), (160, 120, 100)
H264 = ("-c:v", "libx264", "-preset", "ultrafast")
TEN_BITS = (*H264, "-pix_fmt", "yuv420p10le")
# A white bar that moves 12 pixels from each field to the next.
BAR = "color=black:s=320x96:r=50[b];color=white:s=40x96:r=50[w];[b][w]overlay=x=n*12:shortest=1"
FROM_SDR = "format=gbrpf32le,zscale=tin=bt709:pin=bt709:min=gbr:rin=full:npl=203:r=limited"


def plain(colour, size="160x96"):
    return "color=0x{:02x}{:02x}{:02x}:s={}:r=2:d=1,format=rgb24".format(*colour, size)


async def first_frame(api, path, source, *options):
    ffmpeg("-f", "lavfi", "-i", source, "-t", 0.4, *options, path)
    file_id = await by_whole(api, path.read_bytes())
    run_id = await api.start({"frames": {"type": "sample_frames"}}, file_id)
    await api.succeeded(run_id)
    ((_, _, jpeg),) = await api.frames(run_id, "frames")
    with av.open(io.BytesIO(jpeg)) as picture:
        frame = next(picture.decode(video=0)).reformat(format="yuv444p")  # for exact rounding
        return frame.to_ndarray(format="rgb24").astype(int)


@pytest.mark.parametrize(
    ("name", "size", "matrix", "options"),
    [
        ("hd.mp4", "1280x720", "bt709", H264),
        ("sd.mp4", "720x576", "bt601", H264),
        ("tagged.mp4", "1280x720", "bt601", (*H264, "-colorspace", "smpte170m")),
        ("converted.avi", "1280x720", "bt709", ("-c:v", "ffv1")),
        ("box.mp4", "160x96", "bt709", ("-c:v", "mpeg4", "-q:v", 1, "-colorspace", "bt709",
            "-color_primaries", "bt709", "-color_trc", "bt709")),
    ],
)  # fmt: skip
async def test_the_matrix_is_the_stated_one_or_follows_from_the_size(
    api, tmp_path, name, size, matrix, options
):
    source = f"{plain(GREEN, size)},scale=out_color_matrix={matrix},format=yuv420p"
    frame = await first_frame(api, tmp_path / name, source, *options)
    assert frame[40, 80] == pytest.approx(GREEN, abs=5)


@pytest.mark.parametrize(
    ("transfer", "primaries", "matrix"),
    [
        ("smpte2084", "bt2020", "bt2020nc"),
        ("arib-std-b67", "bt2020", "bt2020nc"),
        ("bt709", "smpte432", "bt709"),
    ],
)
async def test_hdr_and_wide_gamuts_show_the_colour_that_went_in(
    api, tmp_path, transfer, primaries, matrix
):
    source = f"{plain(SKIN)},{FROM_SDR}:t={transfer}:p={primaries}:m={matrix},format=yuv420p10le"
    tags = ("-color_trc", transfer, "-color_primaries", primaries, "-colorspace", matrix)
    frame = await first_frame(api, tmp_path / "wide.mp4", source, *TEN_BITS, *tags)
    # zimg applies HLG's system gamma to each channel, and BT.2100 to the luminance.
    assert frame[40, 80] == pytest.approx(SKIN, abs=7 if transfer == "arib-std-b67" else 3)


@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)], ids=["pq", "hlg"])
def test_highlights_are_compressed_and_not_cut_off(transfer, white):
    signals = np.array([0, white, white + 0.08, white + 0.16, 1])
    frame = av.VideoFrame.from_ndarray(
        (signals * 65535).astype(np.uint16).repeat(3).reshape(1, -1, 3), "rgb48le"
    )
    frame.color_trc, frame.color_primaries = transfer, 9
    greys = Display("rgb24").show(frame, 5, 1).to_ndarray()[0, :, 1].tolist()
    assert greys == sorted(set(greys))
    assert (greys[0], greys[1]) == (0, pytest.approx(226, abs=2))


@pytest.mark.parametrize(
    ("name", "order", "options"),
    [
        ("top.mts", "top", ("-c:v", "libx264", "-f", "mpegts")),
        ("bottom.mp4", "bottom", ("-c:v", "libx264")),
        ("converted.mkv", "top", ("-c:v", "ffv1")),
    ],
)
async def test_an_interlaced_picture_shows_its_earlier_field(api, tmp_path, name, order, options):
    woven = ("-vf", f"tinterlace=interleave_{order},setfield={order[0]}ff", "-flags", "+ildct+ilme")
    frame = await first_frame(api, tmp_path / name, BAR, *options, *woven)
    assert frame.shape == (96, 320, 3)
    earlier = ffmpeg(
        "-f", "lavfi", "-i", BAR, "-vframes", 1, "-pix_fmt", "gray", "-f", "rawvideo", "-"
    )
    assert np.abs(frame[..., 1] - np.frombuffer(earlier, np.uint8).reshape(96, 320)).max() < 60


def test_a_picture_does_not_depend_on_those_shown_before_it(tmp_path):
    woven = ("-vf", "tinterlace=interleave_top,setfield=tff", "-flags", "+ildct")
    ffmpeg("-f", "lavfi", "-i", BAR, "-t", 0.2, *woven, tmp_path / "a.mp4")
    display = Display("bgr24")
    with av.open(tmp_path / "a.mp4") as container:
        for frame in container.decode(video=0):
            alone = Display("bgr24").show(frame, 320, 96).to_ndarray()
            assert np.array_equal(display.show(frame, 320, 96).to_ndarray(), alone)


async def test_a_camcorders_two_fields_are_one_frame_and_no_damage(api):
    path = SHARED_MEDIA.parent / "dashcam/files/sony-a7m3.mts"
    need(path.exists(), "the collection of dashcam files; see docs/internals/contributing.md")
    file_id = await by_whole(api, path.read_bytes())
    steps = {"frames": {"type": "sample_frames", "with": {"every_ms": 100}}}
    run_id = await api.start(steps | {"scenes": {"type": "detect_scenes"}}, file_id)
    await api.succeeded(run_id)
    metadata = [
        (await api.outputs(run_id, key))[0]["output"]["metadata"] for key in ("frames", "scenes")
    ]
    assert metadata == [{"every_ms": 100, "frame_count": 6}, {"cut_count": 0}]
    assert (await api.read(f"/files/{file_id}/index"))["1"]["sample_count"] == 13


@pytest.mark.parametrize(
    ("name", "codecs"),
    [("a.flv", (*H264, "-c:a", "aac")), ("a.mpg", ("-c:v", "mpeg2video", "-c:a", "mp2"))],
)
async def test_a_track_that_begins_late_is_kept(api, tmp_path, name, codecs):
    late_sound = ("-itsoffset", 100, "-f", "lavfi", "-i", "sine=d=2")
    picture = ("-f", "lavfi", "-i", "testsrc2=s=64x48:r=25:d=102")
    ffmpeg(*picture, *late_sound, *codecs, "-max_interleave_delta", 0, tmp_path / name)
    file = await api.settled(await by_whole(api, (tmp_path / name).read_bytes()))
    assert [track["type"] for track in file["tracks"]] == ["video", "audio"]
    assert [t["duration_ms"] for t in file["tracks"]] == pytest.approx([102_000] * 2, abs=100)
    assert (await api.read(f"/files/{file['id']}/index"))["1"]["sample_count"] == 2550
