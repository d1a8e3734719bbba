"""MPEG-TS: whatever it holds, it gives fragments that the verifier takes, however it arrives."""

import io
import random
import zlib
from functools import cache

import av
import orjson

from fragline.errors import Refusal
from fragline.mp4.verify import verified_body
from fragline.mp4.write import init_segment
from fragline.mpegts.demuxer import Demuxer
from fragline.mpegts.packets import Packets, stride_of
from fragline.mpegts.program import Program
from fragline.mpegts.rolling import next_cut
from fragline.mpegts.survey import survey
from fragline.timeline import Advance, Timeline
from tests.support.media import as_stream, clip

WORDS = [
    b"G",
    b"G\x41\0\x10",
    b"\0\0\1",
    b"\0\0\1\xe0\0\0\x80\xc0\x0a",
    b"\xff\xf1",
    b"\xff",
    b"\0",
]


@cache
def seeds():
    return [
        as_stream(clip(2, x264="bframes=2")),
        as_stream(clip(2, audio=False), mpegts_m2ts_mode="1"),
        _hevc(),
    ]


def _hevc():
    with av.open(out := io.BytesIO(), "w", "mpegts") as target:
        options = {"x265-params": "log-level=none:keyint=5:info=0:pools=none"}
        stream = target.add_stream("libx265", 10, options, width=64, height=64)
        with av.open(io.BytesIO(clip(2))) as source:
            for frame in source.decode(video=0):
                target.mux(stream.encode(frame))
        target.mux(stream.encode(None))
    return out.getvalue()


def mutate(data, draw, change):
    """Mostly within a packet, so that those after it stay in step."""
    if len(data) < 188 or draw.random() < 0.3:
        return change(data)
    at = draw.randrange(len(data) // 188) * 188
    head = draw.choice((24, 188))
    return data[:at] + change(data[at : at + head]).ljust(head)[:head] + data[at + head :]


def check(data):
    stride = stride_of(data[:2048])
    seen = stride and survey(Program(Packets(b"", data, stride)), True, True)
    if not seen or seen == "convert":
        return False
    draw = random.Random(zlib.crc32(data))
    cuts = sorted(draw.randrange(len(data) + 1) for _ in range(draw.choice((1, 4, 12))))
    if cut := next_cut(data, Demuxer(stride, {}, 0), 500, 0):
        assert 0 <= cut.offset < len(data)
        assert len(cut.lead_in) % stride == 0
    for camera in seen.cameras:
        movie = verified_body(init_segment(list(camera.movie.tracks.values())), None).movie
        first = Demuxer(stride, camera.slots, seen.first_ticks, carried=seen.tables).dump()
        whole, pieced = (_read(data, sizes, first, movie) for sizes in ([], cuts))
        # Where damage meets the end of a piece, a packet more or less may be taken for whole.
        assert data not in seeds() or whole == pieced
        assert max(map(len, (whole, pieced))) <= 40 * len(data)
    return True


def _read(data, sizes, state, movie):
    timeline, made = Timeline.of(movie), b""
    for size, is_all in [*((size, False) for size in sizes), (len(data), True)]:
        demuxer = Demuxer.load(orjson.loads(orjson.dumps(state)))
        moofs, _ = demuxer.take(data[demuxer.offset : size], movie, is_all)
        assert state["offset"] <= demuxer.offset <= size
        state = demuxer.dump()
        for body in (b"".join(moof.chunks) for moof in moofs):
            made += body
            try:
                for group in verified_body(body, movie).groups:
                    timeline.add(group, Advance())
            except Refusal as refusal:
                raise AssertionError(refusal.message) from None
    return made
