import asyncio
import signal
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from itertools import count

import aiohttp
import psutil
import pytest

from services.daemons import daemons_of
from tests.cluster.support import published, until_all_is_consumed
from tests.support.api import MAIN_STEPS, until
from tests.support.media import clip, split
from tests.support.processes import EACH_ROLE_APART

pytestmark = [pytest.mark.outage, pytest.mark.timeout(600)]

UPLOADS = 20
FRAGMENTS_PER_BLOW = 4


@asynccontextmanager
async def stopped(site, name, as_crash=True):
    daemon = daemons_of(site)[name]
    await daemon.stop(as_crash)
    try:
        yield
    finally:
        await daemon.start()


async def readiness(api, server):
    reply = await api.get(f"{server.url}/readyz")
    return reply.status, reply.json["missing"]


class Camera:
    """Each try goes to the next receiver. What was acknowledged is never sent again."""

    def __init__(self, deployment, file_id, run_id):
        self.file_id, self.run_id, self.acknowledged = file_id, run_id, 0
        self._receivers = [
            replace(deployment.api, upload_url=s.url) for s in deployment.of("ingest")
        ]
        self._tries = count()

    async def send(self, fragments):
        async def is_acknowledged():
            receiver = self._receivers[next(self._tries) % len(self._receivers)]
            with suppress(aiohttp.ClientError):
                reply = await receiver.put_fragment(self.file_id, self.acknowledged, body)
                if reply.status != 503:
                    return reply.ok()["next_fragment"] == self.acknowledged + 1
            await asyncio.sleep(0.3)  # as a camera backs off
            return False

        for body in fragments:  # noqa: B007
            await until(is_acknowledged, 120)
            self.acknowledged += 1


@pytest.mark.parametrize("layout", [EACH_ROLE_APART * 2])
async def test_twenty_uploads_outlast_the_death_of_each_process_and_service(deployment, site):
    services = [(name, as_crash) for as_crash in (True, False) for name in daemons_of(site)]
    length_s = FRAGMENTS_PER_BLOW * (len(deployment.servers) + len(services))
    api, data = deployment.api, clip(length_s, audio=False)
    init, fragments = split(data)
    cameras = []
    for _ in range(UPLOADS):
        file_id = await api.new_file(init)
        cameras.append(Camera(deployment, file_id, await api.start(MAIN_STEPS, file_id)))

    @asynccontextmanager
    async def in_mid_upload():
        first = cameras[0].acknowledged
        bodies = fragments[first : first + FRAGMENTS_PER_BLOW]
        sending = asyncio.gather(*(camera.send(bodies) for camera in cameras))

        async def has_a_window_ended():
            return sending.done() or max(camera.acknowledged for camera in cameras) >= first + 2

        await until(has_a_window_ended)
        yield
        await sending

    async def until_results_catch_up(api):
        for camera in cameras:
            for key in ("frames", "scenes"):
                await api.some_outputs(camera.run_id, key, camera.acknowledged // 2)

    for victim in deployment.servers:
        async with in_mid_upload():
            await victim.stop(signal.SIGKILL)
        alive = next(server for server in deployment.of("api") if server is not victim)
        await until_results_catch_up(replace(api, url=alive.url))  # with the victim still dead
        await victim.start()
    for name, as_crash in services:
        async with in_mid_upload(), stopped(site, name, as_crash):
            missing = {"kafka": "events", "postgres": "database", "minio": "media"}[name]
            assert await readiness(api, deployment.of("scheduler")[0]) == (503, [missing])
        await until_results_catch_up(api)

    for camera in cameras:
        await api.seal(camera.file_id, len(fragments))
    for camera in cameras:
        await api.succeeded(camera.run_id)
        assert await api.download(f"/files/{camera.file_id}/content") == data
        counts = dict.fromkeys(("frames", "scenes"), length_s // 2)
        await api.has_each_window_once(camera.run_id, counts)
        frames = await api.every(f"/pipeline-runs/{camera.run_id}/frames/frames")
        assert [each["t_ms"] for each in frames] == [*range(0, length_s * 1000, 1000)]
    await until_all_is_consumed(site)
    assert [server.process.returncode for server in deployment.servers] == [None] * 10


async def test_with_kafka_down_uploads_are_acknowledged_and_runs_then_catch_up(deployment, site):
    api, (receiver,) = deployment.api, deployment.of("ingest")
    init, fragments = split(clip(audio=False))
    async with stopped(site, "kafka"):
        assert await receiver.stop() == 0
        await receiver.start()
        assert await readiness(api, receiver) == (200, ["events"])
        file_id = await api.new_file(init)
        run_id = await api.start(MAIN_STEPS, file_id)
        await api.put_fragments(file_id, fragments)
        await api.seal(file_id, len(fragments))
    await api.succeeded(run_id)
    await api.has_each_window_once(run_id, {"frames": 3, "scenes": 3})
    events = await published(site, "watermarks", lambda event: event["sealed"])
    assert [*dict.fromkeys(event["next_fragment"] for _, event in events)] == [*range(7)]
    await until_all_is_consumed(site)


@asynccontextmanager
async def frozen(site, name):
    """As a network that drops packets: connections stay open, and nothing answers."""
    family = daemons_of(site)[name].family()
    for each in family:
        with suppress(psutil.NoSuchProcess):
            each.suspend()
    try:
        yield
    finally:
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.resume()


@pytest.mark.parametrize("outage", [stopped, frozen])
async def test_sigterm_ends_every_role_while_the_services_are_out(deployment, site, outage):
    api = deployment.api
    await api.some_outputs(await api.start(MAIN_STEPS, await api.upload(clip(60))), "frames", 1)
    async with outage(site, "minio"), outage(site, "kafka"), outage(site, "postgres"):
        everything = ["database", "media", "events"]
        assert await readiness(api, deployment.servers[0]) == (503, everything)
        async with asyncio.timeout(30):  # the grace that compose.yaml gives
            assert await asyncio.gather(*(each.stop() for each in deployment.servers)) == [0] * 5
