import asyncio

import pytest

from tests.support.api import MAIN_STEPS
from tests.support.media import clip, split
from tests.support.processes import EACH_ROLE_APART
from tests.system.chaos.faults import Fault
from tests.system.chaos.run import Chaos
from tests.system.cluster.support import (
    SERVICES,
    frozen,
    published,
    readiness,
    stopped,
    until_all_is_consumed,
)

pytestmark = [pytest.mark.outage, pytest.mark.timeout(600)]


async def test_uploads_and_runs_outlast_the_death_of_each_role_and_service(
    environment, site, tmp_path
):
    plan = [Fault("kill", role) for role in EACH_ROLE_APART]
    await Chaos(tmp_path, 1, site).run(plan + [Fault("kill_service", name) for name in SERVICES])


async def test_with_kafka_down_uploads_are_acknowledged_and_runs_then_catch_up(deployment, site):
    api, (receiver,) = deployment.api, deployment.of("ingest")
    init, fragments = split(clip(audio=False))
    async with stopped(site, "kafka"):
        assert await receiver.stop() == 0
        await receiver.start()
        assert await readiness(api.session, receiver) == (200, ["events"])
        file_id = await api.new_file(init)
        run_id = await api.start(MAIN_STEPS, file_id)
        await api.put_fragments(file_id, fragments)
        await api.seal(file_id, len(fragments))
    await api.succeeded(run_id)
    await api.has_each_window_once(run_id, {"frames": 3, "scenes": 3})
    events = await published(site, "watermarks", lambda event: event["sealed"])
    assert [*dict.fromkeys(event["next_fragment"] for _, event in events)] == [*range(7)]
    await until_all_is_consumed(site)


@pytest.mark.parametrize("outage", [stopped, frozen])
async def test_sigterm_ends_every_role_while_the_services_are_out(deployment, site, outage):
    api = deployment.api
    await api.some_outputs(await api.start(MAIN_STEPS, await api.upload(clip(60))), "frames", 1)
    async with outage(site, "minio"), outage(site, "kafka"), outage(site, "postgres"):
        everything = ["database", "media", "events"]
        assert await readiness(api.session, deployment.servers[0]) == (503, everything)
        async with asyncio.timeout(30):  # the grace that compose.yaml gives
            assert await asyncio.gather(*(each.stop() for each in deployment.servers)) == [0] * 5
