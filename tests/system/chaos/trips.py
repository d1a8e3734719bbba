"""Trips of three loop files that are sent at once, and an ordered step that counts their frames."""

import asyncio
from pathlib import Path

from tests.support.api import segment
from tests.support.media import clip, split
from tests.system.chaos.fleet import PATIENCE_S

STEPS_FILE = Path(__file__).with_name("counter.py")
_LENGTH_S, _FILE_COUNT = 3, 3
STEPS = {"count": segment("python", 1000, ordered=True, **{"with": {"function": "counter"}})}


class Trips:
    def __init__(self, api, tasks, pipeline_id):
        self.ids, self.count = set(), 0  # of their files and runs
        self._api, self._is_over = api, False
        self._driving = tasks.create_task(self._drive(pipeline_id))

    async def end(self):
        self._is_over = True
        await self._driving

    async def _drive(self, pipeline_id):
        api = self._api
        while not (self._is_over and self.count):
            names = [f"trip-{self.count}-{number}" for number in range(_FILE_COUNT)]
            made = [await self._begin(pipeline_id, *each) for each in enumerate(names)]
            await asyncio.gather(*(self._send(file_id) for file_id, _ in reversed(made)))
            await api.succeeded(last_run_id := made[-1][1], 3 * PATIENCE_S)
            counted = (await api.outputs(last_run_id, "count"))[-1]["output"]["metadata"]["counted"]
            assert counted == [[name, s * 1000] for name in names for s in range(_LENGTH_S)], (
                counted
            )
            self.count += 1

    async def _begin(self, pipeline_id, number, name):
        once = {"Idempotency-Key": name}
        recorded_at = f"2026-03-01T14:03:{number * _LENGTH_S:02}Z"
        body = {"filename": name, "stream": f"trip-{self.count}", "recorded_at": recorded_at}
        file_id = (await self._api.post("/files/fragmented", body, once)).ok(200, 201)["id"]
        body = {"pipeline_id": pipeline_id, "file_id": file_id}
        run_id = (await self._api.post("/pipeline-runs", body, once)).ok(200, 201)["id"]
        self.ids |= {file_id, run_id}
        return file_id, run_id

    async def _send(self, file_id):
        init, fragments = split(clip(_LENGTH_S, audio=False))
        (await self._api.put(f"/files/{file_id}/init", init)).ok()
        await self._api.put_fragments(file_id, fragments)
        await self._api.seal(file_id, len(fragments))
