"""Cameras that record for as long as the faults go on."""

import asyncio
from itertools import count

from tests.support.api import until
from tests.system.chaos.cameras import CAMERAS
from tests.system.chaos.fleet import PATIENCE_S

_OPEN_RUNS = 2  # for each camera, so that a slow machine gets less to do


async def eventually(what, is_so):
    async def look():
        return is_so()

    try:
        await until(look, PATIENCE_S)
    except TimeoutError:
        raise AssertionError(f"Waited {PATIENCE_S} s in vain for {what()}") from None


class Load:
    def __init__(self, fleet, customer, pipeline_id, seed, tasks):
        self.recordings = []
        self._customer, self._is_over = customer, False
        self._cameras = [
            tasks.create_task(self._record(fleet, pipeline_id, f"{seed}-{way}", camera))
            for way, camera in CAMERAS.items()
        ]

    @property
    def acknowledgement_count(self):
        return sum(each.acknowledgement_count for each in self.recordings)

    def unfinished(self, recordings=None):
        ended = self._customer.ended_run_ids
        among = self.recordings if recordings is None else recordings
        return [each for each in among if not (each.is_sent and each.run_id in ended)]

    async def next_result(self):
        window_count = self._customer.window_count
        await eventually(lambda: "a result", lambda: self._customer.window_count > window_count)

    async def next_acknowledgement(self):
        acknowledged = self.acknowledgement_count
        await eventually(lambda: "an upload", lambda: self.acknowledgement_count > acknowledged)

    async def catches_up(self, among=None):
        """Until all that is under way now has been sent and processed."""
        begun = self.unfinished(among)
        await eventually(lambda: self.unfinished(begun), lambda: not self.unfinished(begun))

    async def end(self):
        self._is_over = True
        await self.catches_up()
        await asyncio.gather(*self._cameras)

    async def _record(self, fleet, pipeline_id, name, make_camera):
        its_own = []
        for number in count():
            while len(self.unfinished(its_own)) >= _OPEN_RUNS:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            if self._is_over:
                return
            camera = make_camera(fleet, pipeline_id, f"{name}-{number}")
            its_own.append(camera.recording)
            self.recordings.append(camera.recording)
            await camera.send()
