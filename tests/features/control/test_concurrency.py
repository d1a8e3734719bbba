import asyncio
from collections import Counter

import pytest

from api.server import engine
from api.server.backends import make_store
from api.server.settings import Role, load_settings
from scheduler.control.cancel import cancel_run
from scheduler.control.retry import retry_run
from store.files.model import lock_file
from tests.support.api import until
from tests.support.service import calling, hang


@pytest.fixture
async def second_worker(api, settings):
    """With a store of its own, as another process has."""
    async with (
        make_store(settings, [Role.WORKER]).opened() as store,
        engine.running_roles(engine.make_services(store, settings, [Role.WORKER])),
    ):
        yield


async def test_both_limits_are_reached_and_hold_over_two_workers(api, endpoint, second_worker):
    most, all_queued = Counter(), asyncio.Event()

    async def work(heard):
        key = heard["step_key"]
        most[key] = max(most[key], sum(each["step_key"] == key for each in service.in_flight))
        await all_queued.wait()
        await asyncio.sleep(0.01)
        return {}

    service, file_id = await endpoint(work, max_concurrency=5), await api.synthetic(25)
    narrow = await api.start({"narrow": calling(service.id, 1000, limit=2)}, file_id)
    await service.has_heard(2)
    wide = await api.start({"wide": calling(service.id, 1000, limit=100)}, file_id)
    await service.has_heard(5)
    all_queued.set()
    for run_id in (narrow, wide):
        await api.succeeded(run_id)
    assert (most["narrow"], service.most_in_flight, len(service.heard)) == (2, 5, 50)


async def test_a_waiting_attempt_holds_no_slot_and_a_stuck_endpoint_delays_no_other(
    api, endpoint, file_id
):
    stuck = await endpoint(hang, max_concurrency=1)
    accepting = await endpoint(lambda _: 202, max_concurrency=1)
    steps = {"a": calling(stuck.id, 1000), "b": calling(accepting.id, 1000, limit=1)}
    run_id = await api.start(steps, file_id)

    async def are_all_waiting():
        return [w["status"] for w in await api.windows(run_id, "b")] == ["waiting_external"] * 6

    await until(are_all_waiting)
    assert len(stuck.heard) == 1
    await api.post(f"/pipeline-runs/{run_id}/cancel")


async def test_a_live_run_goes_before_a_batch_and_then_has_a_slot_kept_for_it(api, endpoint):
    turns = asyncio.Semaphore(0)

    async def work(heard):
        if heard["external_id"] is None:
            await turns.acquire()
        return 204

    service = await endpoint(work, max_concurrency=4)
    pipeline_id = await api.new_pipeline({"a": calling(service.id, 1000)})
    runs = [{"file_id": await api.synthetic(6)} for _ in range(3)]
    batch = (await api.post("/pipeline-batches", {"pipeline_id": pipeline_id, "runs": runs})).ok(
        201
    )
    await service.has_heard(4)

    async def start_live():
        body = {"pipeline_id": pipeline_id, "file_id": runs[0]["file_id"], "external_id": "live"}
        return (await api.post("/pipeline-runs", body)).ok(201)["id"]

    async def is_queued():
        return len(await api.windows(live, "a")) == 6

    live = await start_live()
    await until(is_queued)
    turns.release()
    await api.succeeded(live)
    await api.succeeded(await start_live())
    assert [heard["external_id"] for heard in service.heard] == [None] * 4 + ["live"] * 12
    await api.post(f"/pipeline-batches/{batch['id']}/cancel")


async def test_an_endpoints_limit_holds_over_the_steps_of_one_run(api, endpoint, file_id):
    is_full = asyncio.Event()

    async def work(_):
        await is_full.wait()
        await asyncio.sleep(0.01)
        return {}

    service = await endpoint(work, max_concurrency=3)
    run_id = await api.start({key: calling(service.id, 1000, limit=2) for key in "ab"}, file_id)
    await service.has_heard(3)
    is_full.set()
    await api.succeeded(run_id)
    assert (service.most_in_flight, len(service.heard)) == (3, 12)


class TestWithFourCalls:
    @pytest.fixture
    def settings(self, environment, monkeypatch):
        monkeypatch.setenv("FRAGLINE_MAX_CALLS", "4")
        return load_settings()

    async def test_a_stuck_batch_leaves_a_worker_room_for_others(self, api, endpoint, file_id):
        stuck, healthy = await endpoint(hang), await endpoint(lambda _: {})
        pipeline_id = await api.new_pipeline({"a": calling(stuck.id, 1000)})
        batch = {"pipeline_id": pipeline_id, "runs": [{"file_id": file_id}]}
        (await api.post("/pipeline-batches", batch)).ok(201)
        await stuck.has_heard(3)
        await api.succeeded(await api.start({"a": calling(healthy.id)}, file_id))
        assert len(stuck.heard) == 3


async def test_a_retry_right_after_a_cancel_gets_the_old_requests_slot(
    api, store, endpoint, file_id
):
    service = await endpoint(
        lambda heard: hang(heard) if heard["attempt"] == 1 else {},
        max_concurrency=1,
        timeout_ms=600_000,
    )
    run_id = await api.start({"a": calling(service.id)}, file_id)
    await service.has_heard(1)

    def cancel_and_retry(tx):
        org_id = lock_file(tx, file_id).org_id
        cancel_run(tx, org_id, run_id)
        retry_run(tx, org_id, run_id)

    await store.database.write(cancel_and_retry)
    await api.succeeded(run_id)
