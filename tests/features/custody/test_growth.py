"""What a deletion and the pruning leave, and how much one transaction takes away."""

import asyncio

from sqlalchemy import func, select, text

from store.custody import pruning, purge
from store.database.schema import facts, idempotency_keys, run_events, set_aside_events, tasks
from store.events.set_aside import set_aside
from store.files import erasure
from tests.support.api import segment
from tests.support.service import serving

DAY_MINUTES = 24 * 60


async def count(store, table):
    return await store.database.read(lambda r: r.value(select(func.count()).select_from(table)))


async def test_a_deletion_takes_outputs_a_few_at_a_time_and_the_events_of_windows(
    api, store, monkeypatch
):
    async def answer(_):
        return {"metadata": {"filler": "x" * 900_000}}

    def counting(tx, file_id):
        before = tx.value(select(func.count()).select_from(tasks))
        has_more = erasure.erase_some(tx, file_id)
        taken.append(before - tx.value(select(func.count()).select_from(tasks)))
        return has_more

    taken, file_id = [], await api.synthetic(14)
    async with serving(answer) as service:
        await api.register("/pipeline-endpoints", service)
        model = segment("endpoint", 1000, **{"with": {"endpoint_id": service.id}})
        await api.succeeded(run_id := await api.start({"model": model}, file_id))
    monkeypatch.setattr(purge, "erase_some", counting)
    monkeypatch.setattr(erasure, "ROWS_AT_ONCE", 7)
    (await api.post(f"/files/{file_id}/delete")).ok()
    assert (sum(taken), max(taken)) == (14, 4)
    topics = [event["topic"] for event in await api.events(run_id)]
    assert topics[-1] == "pipeline_run.completed"
    assert await count(store, run_events) == len(topics) == 5


async def test_keys_of_what_is_gone_and_set_aside_events_are_pruned(api, store, move_clock):
    async def create(key):
        body, headers = {"filename": "clip.mp4"}, {"Idempotency-Key": key}
        return (await api.post("/files/fragmented", body, headers)).json["id"]

    kept_id, gone_id = await create("kept"), await create("gone")
    (await api.post(f"/files/{gone_id}/delete")).ok()
    await store.database.write(set_aside, "runs", "0:7", "It is not JSON.", b"?")
    for days, counts in ((29, [2, 1]), (31, [1, 0])):
        move_clock(days * DAY_MINUTES)
        await pruning.prune(store.database)
        assert [await count(store, each) for each in (idempotency_keys, set_aside_events)] == counts
    assert await create("kept") == kept_id


async def test_a_bad_query_fails_alone_in_its_commit_group(store):
    def insert(name):
        return store.database.write(lambda tx: tx.insert(facts, [{"name": name, "value": ""}]))

    bad = store.database.write(lambda tx: tx.value(text("SELECT nothing FROM nowhere")))
    first, failure, last = await asyncio.gather(
        insert("a"), bad, insert("b"), return_exceptions=True
    )
    assert (first, last) == (None, None)
    assert "nowhere" in str(failure)
