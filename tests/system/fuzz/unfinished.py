"""The search for pictures in an `mdat`, and the parameter sets that it is given."""

import io
from functools import cache
from itertools import pairwise

import av

from fragline.bitstream import h264, hevc
from fragline.bitstream.video import H264, Hevc
from fragline.mp4.write import video_entry
from stepruntime.convert.rebuild.pictures import Camera, Scanner
from tests.system.fuzz import mpegts

WORDS = [b"\0\0\0\2\x09\x10", b"\0\0\0\x10\x65\x88", b"\0\0\0\x10\x26\x01", b"\0\0\3", b"\xff"]


@cache
def seeds():
    """NAL units after their lengths, with the parameter sets among them."""
    found = []
    for stream in mpegts.seeds():
        with av.open(io.BytesIO(stream)) as container:
            joined = b"".join(map(bytes, container.demux(video=0)))
        found.append(h264.as_sample(h264.units_between_start_codes(joined)))
    return found


def mutate(data, draw, change):
    head = draw.choice((80, len(data)))  # the parameter sets come first
    return change(data[:head]) + data[head:]


def check(data):
    is_any_found = False
    for syntax in (H264, Hevc):
        cameras = [Camera(syntax([unit for unit in h264.units_of(data, 4) if unit])) for _ in "12"]
        scanner = Scanner(lambda at, count: data[at : at + count], range(len(data)), cameras)
        pictures = list(scanner.pictures())
        assert all(0 <= each.offset < each.end <= len(data) for each in pictures)
        assert all(before.end <= after.offset for before, after in pairwise(pictures))
        assert all(len(set(each.places)) == len(each.pictures) for each in cameras)
        setup = cameras[0].syntax.setup()
        if setup and all(0 < side < 1 << 16 for side in setup.size):
            assert (video_entry(setup).width, video_entry(setup).height) == setup.size
            assert hevc.mended(mended := hevc.mended(setup.configuration)) == mended
        is_any_found |= bool(pictures)
    hevc.mended(data)
    return is_any_found
