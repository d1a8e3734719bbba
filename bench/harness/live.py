"""Live streams of 1 Mb/s in 2 s fragments, each on a connection of its own, with an endpoint."""

import asyncio
import math
import time
from dataclasses import dataclass, field

from bench.harness.listener import Heard
from bench.harness.media import road
from bench.harness.model import calling, open_with_run
from bench.harness.sender import Clip, Connection, connected
from bench.harness.servers import Server
from fragline import AsyncClient

FRAGMENT_S, LONGEST_S = 2, 120
LATE_S = 1.0
_CALLS_AT_ONCE = 256


def live_clip() -> Clip:
    return Clip.of(road(1280, 720, 1_000_000, FRAGMENT_S, LONGEST_S))


@dataclass
class Trial:
    expected_count: int
    gives_up: bool  # once the p99 can no longer be under the mark
    first_due_s: dict[str, float] = field(default_factory=dict)  # by file
    delays_s: dict[tuple[str, int], float] = field(default_factory=dict)
    late_count: int = 0
    is_over: asyncio.Event = field(default_factory=asyncio.Event)

    def note(self, heard: Heard) -> None:
        delay_s = heard.at_s - self.first_due_s[heard.file_id] - heard.window * FRAGMENT_S
        self.delays_s.setdefault((heard.file_id, heard.window), delay_s)
        self.late_count += delay_s >= LATE_S
        is_lost = self.gives_up and self.late_count > self.expected_count / 100
        if is_lost or len(self.delays_s) == self.expected_count:
            self.is_over.set()

    @property
    def p99_s(self) -> float:
        unheard = [math.inf] * (self.expected_count - len(self.delays_s))
        return sorted([*self.delays_s.values(), *unheard])[self.expected_count * 99 // 100]

    def start_soon(self, file_ids: list[str]) -> None:
        """Spreads the streams' fragments evenly."""
        start_s, apart_s = time.perf_counter() + 0.5, FRAGMENT_S / len(file_ids)
        self.first_due_s = {each: start_s + n * apart_s for n, each in enumerate(file_ids)}

    async def stream(self, clip: Clip, file_id: str, link: Connection) -> None:
        for number, body in enumerate(clip.fragments):
            due_s = self.first_due_s[file_id] + number * FRAGMENT_S
            await asyncio.sleep(due_s - time.perf_counter())
            await link.put(file_id, f"fragments/{number}", body)


async def open_streams(api: Server, ingest: Server, url: str, clip: Clip, count: int) -> list[str]:
    """The ids of files that have their init, and a run that calls the URL on each window."""
    async with AsyncClient(api.key, api.url) as client:
        endpoint = await client.create_pipeline_endpoint(url, max_concurrency=_CALLS_AT_ONCE)
        windows = {"mode": "segment", "window_ms": FRAGMENT_S * 1000}
        steps = {"model": calling(endpoint["id"], granularity=windows)}
        pipeline_id = (await client.create_pipeline("live", {"steps": steps}))["id"]
        file_ids, unopened = [], iter(range(count))

        async def open_some() -> None:
            async with connected(ingest) as link:
                for _ in unopened:
                    file_id, _ = await open_with_run(client, pipeline_id)
                    await link.put(file_id, "init", clip.init)
                    file_ids.append(file_id)

        await asyncio.gather(*(open_some() for _ in range(16)))
        return file_ids
