"""One seed, from its plan to its verdict."""

import asyncio
import logging
import os
import random
import tempfile
import traceback
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from fragline.definitions.step_types import STEP_TYPES
from fragline.outputs import Merge
from store.database.sqlite.turnstile import Turnstile
from tests.system.simulation import outside
from tests.system.simulation.checks import Checks
from tests.system.simulation.loop import fake_clock_loop
from tests.system.simulation.plan import draw_plan
from tests.system.simulation.seams import shared_disk
from tests.system.simulation.users import Users
from tests.system.simulation.world import World

_LONGEST_S = 1200
_STAND_INS = {
    "stepruntime.worker.loop.DecoderPool": outside.Decoders,
    "stepruntime.worker.loop.run_claim": outside.run_claim_in_view,
    "stepruntime.worker.loop.HeadStarts.run": lambda *_: asyncio.sleep(0),  # they need pictures
    "scheduler.service._TIMER_S": 2,  # idle time would cost more than all else
    "stepruntime.worker.loop._SLOW_S": 2,
}


class Verdict(NamedTuple):
    seed: int
    violations: list[str]
    counts: dict[str, int]
    trace: list[str]


class _Tracebacks(logging.Handler):
    def __init__(self, world):
        super().__init__(logging.ERROR)
        self._world = world

    def emit(self, record):
        self._world.expect(False, f"No error is logged: {self.format(record)}")


def simulate(seed):
    plan, rng, disk = draw_plan(seed), random.Random(f"world {seed}"), shared_disk()
    random.seed(seed)  # for the jitter of retries
    disk.wipe()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        loop = stack.enter_context(fake_clock_loop(rng))
        loop.set_exception_handler(lambda *_: None)  # of answers that nobody waited for
        world = World(plan, rng, loop, disk, folder)
        for target, stand_in in _STAND_INS.items():
            stack.enter_context(patch(target, stand_in))
        for name in ("fsync", "fdatasync"):
            stack.enter_context(patch.object(os, name, world.drive.sync, create=True))
        for step_type in STEP_TYPES.values():
            # So that a filter may ask any step for what the stand-ins report.
            if step_type.fields:
                stack.enter_context(patch.dict(step_type.fields, level=Merge.LAST))
        stack.enter_context(patch.object(logging.root, "handlers", [_Tracebacks(world)]))
        turnstile = stack.enter_context(closing(Turnstile(folder, most_wait_s=0)))
        loop.run_until_complete(_play(world, turnstile))
    return Verdict(seed, world.violations, world.counts, [repr(plan), *world.trace])


async def _play(world, turnstile):
    checks = Checks(world)
    world.check_starts, world.outgoing = checks.check_starts, outside.Services(world)
    world.open_writer(turnstile)
    users = Users(world, checks)
    for _ in range(world.plan.process_count):
        world.start_process()
    try:
        async with asyncio.timeout(_LONGEST_S):
            await users.play()
        checks.at_end(world.outgoing.heard)
    except TimeoutError:
        world.expect(False, "Every run ends.")
    except Exception:
        world.expect(False, f"No request fails unexpectedly: {traceback.format_exc()}")
    await world.end()
