import asyncio
import random

import pytest

from api.server.settings import ALL_ROLES, Role
from tests.support import boxes
from tests.support.api import segment

STEPS = {"a": segment("join", 2000, 700), "b": segment("join", 3000)}


@pytest.fixture
def roles():
    return ALL_ROLES - {Role.WORKER}


async def windows_of(api, run_id):
    await api.succeeded(run_id)
    return {key: [each["window"] for each in await api.windows(run_id, key)] for key in STEPS}


def uneven_moofs(chance):
    moofs, video_ms, audio_ms = [], 0, 0
    while len(moofs) < 40:
        length_ms = chance.randrange(100, 1500, 100)
        moofs.append(boxes.fragment(boxes.run(boxes.VIDEO, video_ms, length_ms)))
        video_ms += length_ms
        if chance.random() < 0.5:
            moofs.append(boxes.fragment(boxes.run(boxes.AUDIO, audio_ms, video_ms - audio_ms)))
            audio_ms = video_ms
    return moofs


@pytest.mark.parametrize("seed", range(3))
async def test_windows_are_the_same_for_any_arrival_order_grouping_or_repeat(api, seed):
    chance = random.Random(seed)
    moofs = uneven_moofs(chance)
    in_order = await api.upload(boxes.init() + b"".join(moofs))
    expected = await windows_of(api, await api.start(STEPS, in_order))
    assert len(expected["a"]) > 5
    for _ in range(4):
        cuts = [0, *sorted(chance.sample(range(1, len(moofs)), chance.randrange(25)))]
        bodies = [b"".join(moofs[a:b]) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
        order = [*range(len(bodies)), *chance.choices(range(len(bodies)), k=5)]
        chance.shuffle(order)
        file_id, start_at = await api.new_file(boxes.init()), chance.randrange(0, len(order), 3)
        for at in range(0, len(order), 3):
            if at == start_at:
                run_id = await api.start(STEPS, file_id)
            sending = (api.put_fragment(file_id, n, bodies[n]) for n in order[at : at + 3])
            for reply in await asyncio.gather(*sending):
                reply.ok(200, 202)
        await api.seal(file_id, len(bodies))
        assert await windows_of(api, run_id) == expected


async def test_a_run_created_late_catches_up_over_several_transactions(api):
    file_id = await api.new_file(boxes.init())
    await api.put_fragments(file_id, [b"".join(boxes.seconds(1200))])
    await api.seal(file_id, 1)
    run_id = await api.start({"a": segment("join", 1000)}, file_id)
    await api.succeeded(run_id)
    ends_ms = [each["window"]["end_ms"] for each in await api.windows(run_id, "a")]
    assert ends_ms == list(range(1000, 1_200_001, 1000))
