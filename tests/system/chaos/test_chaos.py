"""A short chaos run, and proof that its audit can fail. The cluster's tests have one too."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.system.chaos.faults import Fault
from tests.system.chaos.run import Chaos

pytestmark = [pytest.mark.heavy, pytest.mark.embedded_only, pytest.mark.timeout(600)]

KINDS = (
    "kill_decoder",
    "kill_twice",
    "pause",
    "kill_on_full_disk",
    "free_disk_by_delete",
    "endpoint_outage",
    "step_clock",
    "power_cut",
)


async def test_one_fault_of_each_kind_loses_nothing_and_the_audit_would_notice(
    no_outside_settings, tmp_path
):
    chaos = Chaos(tmp_path, seed=1, may_lose_power=True)
    async with chaos.under_load():
        for kind in KINDS:
            await chaos.suffer(Fault(kind))
        await chaos.load.end()
        await chaos.check()

        first = chaos.load.recordings[0]
        for damage, complaint in DAMAGE.items():
            with damage(chaos, first), pytest.raises(AssertionError, match=complaint):
                await chaos.check()


@contextmanager
def with_the_init_lost(chaos, recording):
    with closing(sqlite3.connect(chaos.disk / "data/fragline.db")) as database:
        query = "SELECT init_key FROM files WHERE id = ?"
        (key,) = database.execute(query, [recording.file_id]).fetchone()
    blob = chaos.disk / "data/media" / key
    aside = blob.rename(chaos.disk / "aside")
    yield
    aside.rename(blob)


@contextmanager
def with_a_higher_watermark_told(_, recording):
    recording.watermarks_ms["file"] += 1
    yield
    recording.watermarks_ms["file"] -= 1


@contextmanager
def with_another_attempt_answered(chaos, recording):
    attempts = chaos.customer.successes[recording.run_id, "later", 0]
    attempts.add(99)
    yield
    attempts.remove(99)


@contextmanager
def with_an_event_under_two_ids(chaos, recording):
    deliveries = chaos.customer.deliveries[recording.run_id]
    deliveries["another"] = next(iter(deliveries.values()))
    yield
    del deliveries["another"]


@contextmanager
def with_a_file_that_no_camera_made(chaos, recording):
    chaos.load.recordings.remove(recording)
    yield
    chaos.load.recordings.insert(0, recording)


DAMAGE = {
    with_the_init_lost: "has lost acknowledged bytes",
    with_a_higher_watermark_told: "file fell to 6000 ms",
    with_another_attempt_answered: "of later 0 succeeded",
    with_an_event_under_two_ids: "Under ids of their own",
    with_a_file_that_no_camera_made: "too many",
}
