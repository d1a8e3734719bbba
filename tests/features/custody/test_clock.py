"""The wall clock is stepped under a running engine, and between two starts."""

import time

import pytest

from api.server.backends import make_store
from ingest.fragments.receiver import Receiver
from ingest.idle import seal_idle
from scheduler.control import retention
from scheduler.rules.retention import Retention
from store.clock.steady import LONGEST_TRUSTED_GAP_MS, ClockStep, Mark, Uptime, resumed_ms
from store.clock.times import time_of_day_ms
from store.custody.sweep import DAY_MS
from store.database import timekeeper
from tests.support import boxes
from tests.support.api import statuses, until
from tests.support.service import serving


@pytest.fixture
def step_clock(monkeypatch):
    """Steps what either kind of database takes for the time of day."""
    ahead_ms, init = [0], timekeeper.Timekeeper.__init__

    def init_with_steps(self, database, wall_ms, is_serving):
        init(self, database, lambda reader: wall_ms(reader) + ahead_ms[0], is_serving)

    async def step(days):
        ahead_ms[0] += days * DAY_MS

    monkeypatch.setattr(timekeeper.Timekeeper, "__init__", init_with_steps)
    monkeypatch.setattr(timekeeper, "LOOK_S", 0.02)
    return step


async def has_noticed(store, days):
    async def look():
        shown_ms = time_of_day_ms(store.database.clock())
        return abs(shown_ms - time.time() * 1000 - days * DAY_MS) < 5000

    await until(look)


async def test_a_step_forwards_deletes_seals_and_expires_nothing(step_clock, api, store):
    await step_clock(-60)
    await has_noticed(store, -60)
    file_id, open_id = await api.synthetic(1), await api.new_file(boxes.init())
    await api.put_fragments(open_id, boxes.seconds(1))
    run_id = await api.start({"look": {"type": "review"}}, await api.synthetic(1))
    await until(lambda: api.every("/pipeline-reviews", status="pending"))

    await step_clock(60)
    await has_noticed(store, 0)
    assert await retention.expire_files(store.database, Retention(30 * DAY_MS)) == 0
    await seal_idle(store.database, Receiver(store, None), DAY_MS, DAY_MS)
    later_id = await api.synthetic(1)
    await api.succeeded(await api.start({"probe": {"type": "probe"}}, later_id))
    assert [(await api.file(each))["status"] for each in (file_id, open_id)] == [
        "ready",
        "receiving",
    ]
    assert statuses(await api.run(run_id)) == {"look": "waiting_review"}
    assert (await api.file(later_id))["created_at"][:4] == time.strftime("%Y", time.gmtime())


async def test_a_step_backwards_delays_no_retry_and_keeps_lists_in_order(step_clock, api, store):
    async def answer(request):
        if request["attempt"] == 1:
            await step_clock(-1)
            await has_noticed(store, -1)
            return 500
        return {}

    first_id = await api.synthetic(1)
    async with serving(answer) as service:
        await api.register("/pipeline-endpoints", service)
        steps = {"model": {"type": "endpoint", "with": {"endpoint_id": service.id}}}
        await api.succeeded(await api.start(steps, first_id))
    second_id = await api.synthetic(1)
    second, first = await api.every("/files")
    assert (second["id"], first["id"]) == (second_id, first_id)
    assert second["created_at"] < first["created_at"]

    (await api.post(f"/files/{second_id}/hold", {"reason": "Claim 4471"})).ok()
    on_that_day = await api.every(
        "/audit", since=second["created_at"], until="2200-01-01T00:00:00Z"
    )
    before = await api.every("/audit", until=min(each["at"] for each in on_that_day[1:]))
    assert [on_that_day[0]["action"], before[0]["action"]] == ["hold.placed", "hold.placed"]


async def test_a_step_between_two_starts_is_not_time_that_passed(step_clock, settings):
    readings_ms = []
    for days in (-60, 60, 400, -1000):
        await step_clock(days)
        async with make_store(settings).opened() as store:
            readings_ms.append(store.database.clock())
    assert readings_ms == sorted(readings_ms)
    assert readings_ms[-1] - readings_ms[0] < DAY_MS // 24


@pytest.mark.parametrize(
    ("wall_ms", "uptime", "passed_ms"),
    [
        (60 * DAY_MS, Uptime("same boot", 9000), 4000),
        (3000, Uptime("next boot", 10), 3000),
        (60 * DAY_MS, Uptime("next boot", 10), LONGEST_TRUSTED_GAP_MS),
        (-60 * DAY_MS, None, LONGEST_TRUSTED_GAP_MS),
    ],
)
def test_only_proven_time_counts_across_a_restart(wall_ms, uptime, passed_ms):
    mark = Mark(0, ClockStep(0, 0), Uptime("same boot", 5000))
    assert resumed_ms(mark, wall_ms, uptime) == passed_ms
