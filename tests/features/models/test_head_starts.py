"""A window that is decoded while it arrives gives what it gives when it is decoded whole."""

import pytest

from stepruntime.process.pool import DecoderPool
from stepruntime.worker import head_starts
from tests.features.custody.support import damage_fragment, overwrite
from tests.support.api import segment, until
from tests.support.media import clip, split

pytestmark = pytest.mark.heavy

STEPS = {
    "frames": segment("sample_frames", 5000, **{"with": {"every_ms": 300}}),
    "scenes": segment("detect_scenes", 5000),
}


@pytest.fixture(autouse=True)
def spans(monkeypatch):
    """Those that decoders have finished with."""
    found, run = [], DecoderPool.run

    async def noting(pool, job, answer):
        try:
            return await run(pool, job, answer)
        finally:
            found.append(job.core)

    monkeypatch.setattr(DecoderPool, "run", noting)
    monkeypatch.setattr(head_starts, "LOOK_S", 0.05)
    return found


async def reached(spans, end_ms):
    async def look():
        return any(end >= end_ms for _, end in spans)

    await until(look)


async def results_of(api, run_id):
    await api.succeeded(run_id)
    outputs = [[each["output"] for each in await api.outputs(run_id, key)] for key in STEPS]
    return outputs, await api.frames(run_id, "frames")


@pytest.mark.parametrize("x264", ["", "bframes=2:b-adapt=0"])
async def test_only_the_last_second_is_left_after_the_last_byte(api, spans, x264):
    init, bodies = split(clip(8, audio=False, cuts=(10, 21, 39, 50, 61), x264=x264))
    run_id = await api.start(STEPS, file_id := await api.new_file(init))
    for number, body in enumerate(bodies):
        await api.put_fragments(file_id, [body], first=number)
        await reached(spans, number * 1000 + 1000)
    await api.seal(file_id, len(bodies))
    early = await results_of(api, run_id)
    assert spans == [(start_ms, start_ms + 1000) for start_ms in range(0, 8000, 1000)]
    assert [cut["start_ms"] for cut in await api.cuts(run_id, "scenes")] == [
        1000,
        2100,
        3900,
        5000,
        6100,
    ]
    assert early == await results_of(api, await api.start(STEPS, file_id))
    assert sorted(spans[8:]) == [(0, 5000), (5000, 8000)]


async def test_a_head_start_that_failed_is_done_again_and_costs_no_attempt(api, store, spans):
    init, bodies = split(clip(3, audio=False))
    await api.put_fragments(file_id := await api.new_file(init), bodies[:1])
    key, good = await damage_fragment(store, file_id, 0)
    run_id = await api.start(STEPS, file_id)
    await reached(spans, 1000)
    await overwrite(store, key, good)
    await api.put_fragments(file_id, bodies[1:], first=1)
    await api.seal(file_id, 3)
    assert [step["attempt"] for step in (await api.succeeded(run_id))["steps"]] == [1, 1]
    assert spans == [(0, 1000), (0, 3000)]
