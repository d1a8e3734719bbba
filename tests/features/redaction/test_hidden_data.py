"""What a file stores but does not show is not in the copy."""

import struct

import numpy as np
import pytest

from fragline.bitstream.h264_headers import read_sps
from tests.features.redaction.support import H264, box, pictures, rendered, send, streams
from tests.support.judge import ffmpeg
from tests.support.media import FRAGMENTED, split

pytestmark = pytest.mark.embedded_only

HEVC = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none")
FIRST_PICTURE = [box(0, 1, (0, 0.5, 0.5, 0.01, 0.01))]
PLACE = "GPS 48.8584N 2.2945E"


def made(path, secret, *options, size="192x128", seconds=2):
    """A dark clip with GOPs of a second. Its secret is a white rectangle, given as x:y:w:h."""
    source = f"color=0x303030:s={size}:r=10,drawbox={secret}:white:t=fill"
    ffmpeg("-f", "lavfi", "-i", source, "-t", seconds, "-g", 10, *options, path)
    return path


def brightest_stored(path):
    """The brightest pixel that a decoder finds when it ignores every crop."""
    as_coded = ("-flags2", "+ignorecrop", "-apply_cropping", 0, "-i", path)
    return max(ffmpeg(*as_coded, "-f", "rawvideo", "-pix_fmt", "gray", "-"))


@pytest.mark.parametrize(
    ("codec", "crop", "secret", "size"),
    [
        ("h264", "crop_right=112", "96:0:96:128", (80, 128)),
        ("h264", "crop_bottom=16", "0:114:192:14", (192, 112)),
        ("h264", "crop_top=8", "0:0:192:6", (192, 120)),
        ("h264", "crop_left=24", "0:0:20:128", (168, 128)),
        ("hevc", "crop_right=112", "96:0:96:128", (80, 128)),
    ],
)
async def test_pixels_that_a_stream_crops_are_left_out(api, tmp_path, codec, crop, secret, size):
    encoder = H264 if codec == "h264" else HEVC
    source = made(tmp_path / "in.mp4", secret, *encoder, "-bsf:v", f"{codec}_metadata={crop}")
    render = await rendered(api, await send(api, source), tmp_path, FIRST_PICTURE)
    assert (brightest_stored(source) > 200, brightest_stored(render.path) < 100) == (True, True)
    assert [streams(render.path)[0][side] for side in ("width", "height")] == [*size]


async def test_ordinary_padding_does_not_stop_gops_from_being_copied(api, tmp_path):
    source = made(tmp_path / "in.mp4", "0:0:8:8", *H264, size="180x120")
    render = await rendered(api, await send(api, source), tmp_path, FIRST_PICTURE)
    assert render.metadata["copied_frames"] == 10


def with_aperture(data, width, height, across):
    """Adds a `clap` box to a fragmented file's sample entry."""
    clap = struct.pack(">I4sIIIIiIiI", 40, b"clap", width, 1, height, 1, across, 1, 0, 1)
    changed = bytearray(data)
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(kind, data.index(b"moov")) - 4
        changed[at : at + 4] = (int.from_bytes(data[at : at + 4]) + len(clap)).to_bytes(4)
    at = data.index(b"avcC") - 4
    return bytes(changed[:at] + clap + changed[at:])


async def test_pixels_outside_the_clean_aperture_are_black(api, tmp_path):
    whole = made(tmp_path / "in.mp4", "100:0:92:128", *H264, "-movflags", FRAGMENTED)
    file_id = await api.upload(with_aperture(whole.read_bytes(), 96, 128, -48))
    render = await rendered(api, file_id, tmp_path, FIRST_PICTURE)
    assert brightest_stored(render.path) < 100
    assert np.abs(pictures(render.path)[1][:, :, :90].astype(int) - 0x30).max() < 6


@pytest.mark.parametrize("depth", ["yuv420p", "yuv420p10le"])
async def test_a_place_in_the_stream_or_the_tags_is_left_out(api, tmp_path, depth):
    message = f"h264_metadata=sei_user_data=086f3693-b7b3-4f2c-9653-21492feee5b8+{PLACE}"
    tags = ("-metadata", f"comment={PLACE}", "-metadata:s:v", f"handler_name={PLACE}")
    source = made(
        tmp_path / "in.mp4", "0:0:8:8", *H264, "-pix_fmt", depth, "-bsf:v", message, *tags
    )
    render = await rendered(api, await send(api, source), tmp_path, FIRST_PICTURE)
    assert source.read_bytes().count(PLACE.encode()) > 2
    assert PLACE.encode() not in render.path.read_bytes()


async def test_a_box_inside_a_gap_is_on_the_picture_that_stays_on_screen(api, tmp_path):
    whole = made(
        tmp_path / "in.mp4", "90:60:8:8", *H264, "-bf", 0, "-movflags", FRAGMENTED, seconds=5
    )
    init, fragments = split(whole.read_bytes())
    file_id = await api.upload(init + fragments[0] + fragments[4])
    render = await rendered(api, file_id, tmp_path, [box(2000, 2500, (2000, 0, 0, 1, 1))])
    assert [n for n, each in enumerate(pictures(render.path)[1]) if each.max() < 100] == [9]


@pytest.mark.parametrize(
    "x264",
    ["cabac=0:8x8dct=0:bframes=0", "cqm=jvt", "fake-interlaced=1", "cqm4=" + ",".join("9" * 16)],
)
def test_the_coded_size_is_read_from_each_kind_of_sps(tmp_path, x264):
    source = made(
        tmp_path / "a.h264", "0:0:8:8", *H264, "-x264-params", x264, size="180x100", seconds=0.1
    )
    sps = next(unit for unit in source.read_bytes().split(b"\0\0\1")[1:] if unit[0] & 31 == 7)
    sizes = [(180, 100), (176, 100), (180, 96)]
    assert [read_sps(sps).has_only_padding(*size) for size in sizes] == [True, False, False]
    assert read_sps(sps[:5]) is None
