"""An ordinary MP4's index: neither how bytes arrive nor a restart changes the groups it gives."""

import asyncio
import random
import zlib
from types import SimpleNamespace

import orjson

from fragline.errors import Refusal
from fragline.mp4.samples import TrackRun
from fragline.mp4.verify import verified_body
from fragline.mp4.write import init_segment
from fragline.timeline import Advance, Timeline
from store.indexing import mp4
from tests.support.media import clip, top_boxes
from tests.system.fuzz.recordings import WORDS, mutate, ordinary

__all__ = ["WORDS", "check", "mutate", "seeds"]


def seeds():
    boxes = dict(top_boxes(whole := clip(3, movflags="", x264="bframes=2")))
    # With the `moov` first, so that groups come with the bytes.
    moov, at = bytearray(boxes[b"moov"]), 0
    while (at := moov.find(b"stco", at + 1)) > 0:
        for row in range(at + 12, at + 12 + 4 * int.from_bytes(moov[at + 8 : at + 12]), 4):
            moov[row : row + 4] = (int.from_bytes(moov[row : row + 4]) + len(moov)).to_bytes(4)
    head = len(boxes[b"ftyp"])
    return [*ordinary(), whole[:head] + moov + whole[head : -len(moov)]]


class _Content(SimpleNamespace):
    lead, file = 0, SimpleNamespace(index_bytes=0)
    store = SimpleNamespace(
        database=SimpleNamespace(read_inline=None), media=SimpleNamespace(verified=None)
    )

    async def read(self, offset, count):
        return self.data[offset : min(offset + count, self.size)]

    async def keep_from(self, offset):
        pass


def check(data):
    draw = random.Random(zlib.crc32(data))
    cuts = sorted(draw.randrange(len(data) + 1) for _ in range(draw.choice((1, 4))))
    whole, pieced = (asyncio.run(_read(data, sizes)) for sizes in ([], cuts))
    assert not (whole and pieced) or whole == pieced
    return bool(whole)


async def _read(data, sizes):
    """Each camera's runs, or nothing if the file is refused or is left to a conversion."""
    state, runs, timelines = mp4.first_state(), {}, []
    try:
        for size, is_all in [*((size, False) for size in sizes), (len(data), True)]:
            has_more = True
            while has_more and state["format"] == "mp4" and not state["is_done"]:
                step = await mp4.step(_Content(data=data, size=size, is_all=is_all), state)
                state, has_more = orjson.loads(orjson.dumps(step.state)), step.has_more
                for movie in step.movies:
                    init = init_segment(list(movie.tracks.values()), movie.timescale)
                    timelines.append(Timeline.of(verified_body(init, None).movie, step.zero_s))
                for number, found in enumerate(step.found):
                    for group, packed in zip(found.groups, found.packed_runs, strict=True):
                        timelines[number].add(group, Advance())
                        runs.setdefault(number, []).append(_checked(group.runs, packed, size))
    except Refusal as refusal:
        assert refusal.status in (413, 422)  # noqa: PT017
        return {}
    assert state["format"] != "mp4" or state["is_done"]
    return runs


def _checked(runs, packed_runs, size):
    for run, (offset, span_bytes, packed) in zip(runs, packed_runs, strict=True):
        assert 0 <= offset <= offset + span_bytes <= size
        for ours, stored in zip(run.samples(), TrackRun.unpack(0, packed).samples(), strict=True):
            assert stored == ours._replace(offset=ours.offset - offset if ours.size else 0)
    return runs
