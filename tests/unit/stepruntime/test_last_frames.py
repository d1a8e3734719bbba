import av
import pytest

from stepruntime.decode.source import CodedPicture
from stepruntime.decode.video.last_frames import LastFramesCache
from store.blobs import Extent, Item
from store.media.samples import Holder, Segment
from tests.support.api import segment
from tests.support.media import clip, split


def pair(blob_key):
    blank = CodedPicture(*[0] * len(CodedPicture._fields))
    holders = (Holder(0, Item("", Extent(blob_key, 0, 99), None)),)
    segment = Segment(*[0] * len(Segment._fields))._replace(holders=holders)
    pictures = [blank._replace(segment=segment, offset=offset, size=9) for offset in (8, 90)]
    return pictures, [av.VideoFrame(64, 64, "gray") for _ in pictures]


def test_the_oldest_tails_go_when_the_limit_is_passed():
    tails, pairs = LastFramesCache(limit_bytes=4 * 64 * 64), [pair(key) for key in "abbc"]
    for pictures, frames in pairs:
        tails.keep(pictures, frames)
    assert [tails.take(pictures) for pictures, _ in pairs] == [(), pairs[2][1], (), pairs[3][1]]


def test_a_tail_serves_only_the_very_same_pictures():
    tails, (pictures, frames) = LastFramesCache(limit_bytes=1 << 20), pair("a")
    tails.keep(pictures, frames)
    assert not tails.take(pictures[1:])
    assert not tails.take(pair("b")[0])


@pytest.mark.parametrize("x264", ["bframes=0", "bframes=3:b-adapt=0"])
async def test_windows_that_come_one_by_one_find_the_cuts_of_the_whole(api, x264):
    init, fragments = split(clip(audio=False, cuts=(9, 10, 20, 31, 38, 49, 51), x264=x264))
    low = {"with": {"threshold": 0.01}}
    steps = {"parts": segment("detect_scenes", 1000, **low)}
    file_id = await api.new_file(init)
    run_id = await api.start(steps | {"whole": {"type": "detect_scenes", **low}}, file_id)
    for number, body in enumerate(fragments):
        await api.put_fragments(file_id, [body], first=number)
        await api.some_outputs(run_id, "parts", number + 1)
    await api.seal(file_id, len(fragments))
    await api.succeeded(run_id)
    assert len(cuts := await api.cuts(run_id, "parts")) >= 6
    assert cuts == await api.cuts(run_id, "whole")
