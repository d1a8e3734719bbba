import asyncio
import uuid

import pytest

from store.files.model import fail_file
from tests.support.api import until
from tests.support.service import calling

COUNTS = ("pending", "running", "succeeded", "failed", "filtered", "cancelled")


def counts(batch):
    return {name: batch[f"{name}_count"] for name in COUNTS if batch[f"{name}_count"]}


@pytest.fixture
async def file_ids(api):
    return [await api.synthetic(1) for _ in range(6)]


async def create(api, pipeline_id, file_ids, headers=None, **options):
    runs = [{"file_id": each, "external_id": f"n{n}"} for n, each in enumerate(file_ids)]
    return await api.post(
        "/pipeline-batches", {"pipeline_id": pipeline_id, "runs": runs, **options}, headers
    )


async def has_counts(api, batch, **wanted):
    async def look():
        now = await api.read(f"/pipeline-batches/{batch['id']}")
        is_open = bool(wanted.keys() & {"pending", "running"})
        return counts(now) == wanted and (now["status"] == "running") == is_open and now

    return await until(look)


async def test_runs_start_oldest_first_as_others_end_and_are_counted(api, endpoint, file_ids):
    answers = asyncio.Queue()
    service = await endpoint(lambda _: answers.get())
    gate = {"type": "filter", "needs": ["a"], "when": {"path": "a.metadata.go", "op": "exists"}}
    pipeline_id = await api.new_pipeline({"a": calling(service.id, 1000), "b": gate})
    batch = (await create(api, pipeline_id, file_ids, max_in_flight=2)).ok(201)
    assert (batch["status"], batch["run_count"]) == ("running", 6)
    await service.has_heard(2)
    await has_counts(api, batch, running=2, pending=4)
    last = (await api.every("/pipeline-runs", batch_id=batch["id"]))[0]
    assert (last["status"], last["batch_id"], last["external_id"]) == ("pending", batch["id"], "n5")
    (await api.post(f"/pipeline-runs/{last['id']}/cancel")).ok()
    for number, answer in enumerate([{"metadata": {"go": 1}}, 400, {}], 3):
        answers.put_nowait(answer)
        await service.has_heard(number)
    for _ in range(2):
        answers.put_nowait({"metadata": {"go": 1}})
    done = await has_counts(api, batch, succeeded=3, failed=1, filtered=1, cancelled=1)
    order = [heard["external_id"] for heard in service.heard]
    assert (sorted(order[:2]), order[2:]) == (["n0", "n1"], ["n2", "n3", "n4"])
    assert (service.most_in_flight, await api.every("/pipeline-batches")) == (2, [done])

    (await api.post(f"/pipeline-runs/{last['id']}/retry")).ok()
    await has_counts(api, batch, succeeded=3, failed=1, filtered=1, running=1)
    answers.put_nowait({})
    await has_counts(api, batch, succeeded=3, failed=1, filtered=2)


async def test_a_cancel_ends_every_open_run_and_starts_none(api, file_ids):
    pipeline_id = await api.new_pipeline({"a": {"type": "review"}})
    batch = (await create(api, pipeline_id, file_ids, max_in_flight=1)).ok(201)
    (first,) = await until(lambda: api.every("/pipeline-reviews"))
    await api.post(f"/pipeline-reviews/{first['id']}/approve")
    await api.post(f"/files/{file_ids[3]}/delete")
    await has_counts(api, batch, succeeded=1, running=1, pending=3, cancelled=1)
    for _ in range(2):
        ended = (await api.post(f"/pipeline-batches/{batch['id']}/cancel")).ok()
        assert (ended["status"], counts(ended)) == ("completed", {"succeeded": 1, "cancelled": 5})
    assert [each["status"] for each in await api.every("/pipeline-reviews")] == [
        "cancelled",
        "approved",
    ]


async def test_a_batch_is_made_whole_or_not_at_all_and_once_for_its_key(api, file_ids):
    pipeline_id, key = (
        await api.new_pipeline({"a": {"type": "join"}}),
        {"Idempotency-Key": "nightly"},
    )
    unknown = [str(uuid.uuid4()) for _ in range(1000)]
    missing = await create(api, pipeline_id, file_ids + unknown[:994], key)
    assert (missing.refusal, missing.json["file_ids"]) == ((404, "file_not_found"), unknown[:994])
    for listed, options, issue in (
        ([], {}, ("runs", "out_of_range")),
        ([file_ids[0], *unknown], {}, ("runs", "out_of_range")),
        ([file_ids[0], file_ids[0].upper()], {}, ("runs.1.file_id", "duplicate")),
        (file_ids, {"max_in_flight": 0}, ("max_in_flight", "out_of_range")),
        (file_ids, {"max_in_flight": 100_001}, ("max_in_flight", "out_of_range")),
    ):
        assert (await create(api, pipeline_id, listed, **options)).issues == [issue]
    assert (await create(api, pipeline_id, file_ids, version=2)).refusal == (
        404,
        "pipeline_version_not_found",
    )
    await api.post(f"/files/{(deleted := file_ids.pop())}/delete")
    assert (await create(api, pipeline_id, [deleted])).refusal == (409, "file_deleted")
    assert await api.every("/pipeline-runs") == []

    replies = await asyncio.gather(*(create(api, pipeline_id, file_ids, key) for _ in range(3)))
    assert sorted(reply.status for reply in replies) == [200, 200, 201]
    assert (await has_counts(api, replies[0].json, succeeded=5))["max_in_flight"] == 100
    assert len(await api.every("/pipeline-runs")) == 5
    assert (await create(api, pipeline_id, file_ids[1:], key)).refusal == (
        409,
        "idempotency_conflict",
    )
    await api.post(f"/pipelines/{pipeline_id}/archive")
    assert (await create(api, pipeline_id, file_ids)).refusal == (409, "pipeline_archived")


async def test_a_batch_runs_the_version_that_it_names(api, file_ids):
    pipeline_id = await api.new_pipeline({"old": {"type": "probe"}})
    newer = {"definition": {"steps": {"new": {"type": "probe"}}}}
    (await api.post(f"/pipelines/{pipeline_id}/versions", newer)).ok(201)
    for options, key in (({"version": 1}, "old"), ({}, "new")):
        batch = (await create(api, pipeline_id, file_ids[:1], **options)).ok(201)
        (run,) = await api.every("/pipeline-runs", batch_id=batch["id"])
        assert [step["step_key"] for step in (await api.run(run["id"]))["steps"]] == [key]


async def test_a_batch_takes_1000_files_and_no_failed_one(api, store):
    file_ids = await asyncio.gather(*(api.new_file() for _ in range(1001)))
    await store.database.write(fail_file, file_ids[0], "invalid_mp4", "It is none.")
    pipeline_id = await api.new_pipeline({"a": {"type": "probe"}})
    refused = await create(api, pipeline_id, file_ids[:1000])
    assert (refused.refusal, refused.ok(409)["file_ids"]) == ((409, "file_failed"), file_ids[:1])
    batch = (await create(api, pipeline_id, file_ids[1:], max_in_flight=1)).ok(201)
    assert batch["run_count"] == 1000
