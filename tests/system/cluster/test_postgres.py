import asyncio
import os
import time

import asyncpg
import pytest
from sqlalchemy import text

from api.server.backends import make_database
from api.server.settings import ALL_ROLES, Role
from store.database import now_ms
from store.database.base import lock_number
from store.database.postgres.session import PostgresSession
from store.errors import StoreUnavailableError
from store.ids import new_id
from store.runs import tasks
from tests.support import boxes
from tests.support.api import MAIN_STEPS, running, segment, statuses, until
from tests.system.cluster.support import published


@pytest.fixture
def roles():
    return ALL_ROLES - {Role.WORKER}


@pytest.fixture
async def outsider(store):
    connection = await asyncpg.connect(os.environ["FRAGLINE_DATABASE_URL"])
    yield connection
    await connection.close()


async def end_fraglines_connections(outsider):
    await outsider.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name LIKE 'fragline%'"
    )


async def test_a_commit_wakes_another_process_also_after_a_lost_connection(
    store, settings, outsider
):
    other = make_database(settings)
    await other.open()
    for name in ("before", "after"):
        with other.signals.watch(name) as watch:

            async def is_woken(name=name, watch=watch):
                await store.database.write(lambda tx: tx.wakes.add(name))
                return watch.event.is_set()

            await until(is_woken)
        await end_fraglines_connections(outsider)
    await other.close()


async def test_exclusive_work_ends_when_its_lock_is_lost(store, outsider):
    async def work():
        await end_fraglines_connections(outsider)
        await asyncio.Event().wait()

    with pytest.raises(StoreUnavailableError):
        await store.database.exclusively("a", work)


async def test_a_deadlocked_write_is_run_again(store):
    tries, holders = [], set()

    def lock_both(tx, first, second):
        tries.append(first)
        tx.value(text(f"SELECT pg_advisory_xact_lock({first})"))
        holders.add(first)
        while len(holders) < 2:
            tx.value(text("SELECT 1"))
        tx.value(text(f"SELECT pg_advisory_xact_lock({second})"))

    await asyncio.gather(*(store.database.write(lock_both, *pair) for pair in [(1, 2), (2, 1)]))
    assert len(tries) == 3


async def test_an_event_that_commits_after_a_later_one_is_still_published(store, outsider, site):
    async with running(store.events.relay()):
        async with outsider.transaction():
            await outsider.execute(
                "INSERT INTO events (reader, topic, file_id, payload) "
                """VALUES ('kafka', 'runs', 'a', '{"slow": true}')"""
            )
            await store.database.write(lambda tx: tx.emit("runs", new_id(), slow=False))
            await published(site, "runs", lambda event: not event["slow"])
        await published(site, "runs", lambda event: event["slow"])


async def test_workers_that_claim_at_once_do_not_split_a_window(api, store):
    file_id = await api.upload(boxes.init() + b"".join(boxes.seconds(20)))
    run_id = await api.start(MAIN_STEPS, file_id)

    async def is_queued():
        return set(statuses(await api.run(run_id)).values()) == {"ready"}

    await until(is_queued)
    sharing = ["sample_frames", "detect_scenes"]
    claims = await asyncio.gather(
        *(store.database.write(tasks.claim, 60_000, sharing, 1 + n % 3) for n in range(16))
    )
    claimed = [sorted(task.step.key for task in each.tasks) for some in claims for each in some]
    assert sorted(claimed) == [["frames", "scenes"]] * 10 + [["probe"]]


async def test_leases_go_by_the_databases_clock(store, monkeypatch):
    true_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: true_ns() + 3600 * 10**9)

    async def is_corrected():
        return 3_590_000 < now_ms() - store.database.clock() < 3_610_000

    await until(is_corrected)


async def test_a_frozen_process_loses_its_lock(store):
    frozen = await PostgresSession.open(os.environ["FRAGLINE_DATABASE_URL"])
    await frozen.lock(lock_number("a"))
    await store.database.exclusively("a", lambda: asyncio.sleep(0))
    with pytest.raises(StoreUnavailableError):
        await frozen.value("SELECT 1")


async def test_late_media_is_noticed_when_it_overtakes_a_claim(api, store, outsider):
    def seconds(track, numbers):
        return b"".join(boxes.fragment(boxes.run(track, n * 1000)) for n in numbers)

    def slow_claim(tx):
        claims.extend(tasks.claim(tx, 60_000, [], 1))
        tx.value(text("SELECT pg_advisory_xact_lock(7)"))

    async def is_claiming():
        return claims

    async def step_error():
        return (await api.run(run_id))["steps"][0]["error"]

    claims, file_id = [], await api.new_file(boxes.init())
    run_id = await api.start({"a": segment("sample_frames", 40_000)}, file_id)
    await api.put_fragments(file_id, [boxes.muxed(0), seconds(boxes.VIDEO, range(1, 45))])
    await until(lambda: api.windows(run_id, "a"))
    async with outsider.transaction():
        await outsider.execute("SELECT pg_advisory_xact_lock(7)")
        claiming = asyncio.create_task(store.database.write(slow_claim))
        await until(is_claiming)
        await api.put_fragments(file_id, [seconds(boxes.AUDIO, range(1, 5))], first=2)
        await until(lambda: outsider.fetchval("SELECT late_count FROM runs"))
    await claiming
    done = tasks.Report(tasks.Outcome.SUCCEEDED, {"metadata": {}, "annotations": []})
    await store.database.write(tasks.report, [(claims[0], [done])])
    assert (await until(step_error))["code"] == "late_media"
    (await api.post(f"/pipeline-runs/{run_id}/cancel")).ok()  # as no worker would end it
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    assert await api.outputs(run_id, "a") == []
