import asyncio

from tests.support.api import segment, statuses
from tests.support.media import clip, split

STEPS = {"probe": {"type": "probe"}, "frames": segment("sample_frames")}
NOBODY = "00000000-0000-4000-8000-000000000000"


async def test_a_run_can_be_created_before_during_or_after_the_upload(api):
    init, bodies = split(clip(audio=False))
    file_id = await api.new_file()
    run_ids = [await api.start(STEPS, file_id)]
    (await api.put(f"/files/{file_id}/init", init)).ok()
    await api.put_fragments(file_id, bodies[:3])
    run_ids.append(await api.start(STEPS, file_id))
    await api.put_fragments(file_id, bodies[3:], first=3)
    await api.seal(file_id, len(bodies))
    run_ids.append(await api.start(STEPS, file_id))
    for run_id in run_ids:
        run = await api.succeeded(run_id)
        assert [step["watermark_ms"] for step in run["steps"]] == [6000, 6000]
        outputs = await api.every(f"/pipeline-runs/{run_id}/outputs/frames", "outputs", limit=2)
        assert outputs == [
            {
                "window": {"index": n, "start_ms": at, "end_ms": at + 2000, "overlap_ms": 0},
                "output": {"metadata": {"every_ms": 1000, "frame_count": 2}, "annotations": []},
            }
            for n, at in enumerate((0, 2000, 4000))
        ]
        (probed,) = await api.outputs(run_id, "probe")
        assert probed["window"] is None
        assert probed["output"]["metadata"].items() >= {"duration_ms": 6000, "width": 160}.items()


async def test_an_idempotency_key_makes_one_run(api, stranger):
    async def body_for(who):
        return {"pipeline_id": await who.new_pipeline(STEPS), "file_id": await who.new_file()}

    body, key = await body_for(api), {"Idempotency-Key": "night:1"}
    replies = await asyncio.gather(*(api.post("/pipeline-runs", body, key) for _ in range(4)))
    assert sorted(reply.status for reply in replies) == [200, 200, 200, 201]
    assert {reply.json["id"] for reply in replies} == {(await api.every("/pipeline-runs"))[0]["id"]}
    changed = await api.post("/pipeline-runs", body | {"external_id": "x"}, key)
    assert changed.refusal == (409, "idempotency_conflict")
    (await stranger.post("/pipeline-runs", await body_for(stranger), key)).ok(201)
    too_long = await api.post("/pipeline-runs", body, {"Idempotency-Key": "k" * 256})
    assert too_long.refusal == (422, "invalid_request")


async def test_a_run_names_what_it_cannot_find_and_lists_by_filter(api):
    body = {"pipeline_id": await api.new_pipeline(STEPS), "file_id": await api.new_file()}
    for change, code in (
        ({"pipeline_id": NOBODY}, "pipeline_not_found"),
        ({"file_id": NOBODY}, "file_not_found"),
        ({"version": 2}, "pipeline_version_not_found"),
    ):
        assert (await api.post("/pipeline-runs", body | change)).refusal == (404, code)
    named = (await api.post("/pipeline-runs", body | {"external_id": "truck/1"})).ok(201)["id"]
    other = await api.start(STEPS, await api.new_file())
    (await api.post(f"/pipeline-runs/{other}/cancel")).ok()

    async def listed(**filters):
        return [run["id"] for run in await api.every("/pipeline-runs", limit=1, **filters)]

    assert await listed() == [other, named]
    assert await listed(status="cancelled") == [other]
    assert await listed(external_id="truck/1") == await listed(**body) == [named]
    assert await listed(batch_id=NOBODY) == []


async def test_events_tell_the_whole_run_in_order_and_resume(api):
    file_id = await api.new_file()
    run_id = await api.start(STEPS, file_id)
    listening = asyncio.create_task(api.events(run_id))
    init, bodies = split(clip(audio=False))
    (await api.put(f"/files/{file_id}/init", init)).ok()
    await api.put_fragments(file_id, bodies)
    await api.seal(file_id, len(bodies))
    events = await listening
    topics = [event["topic"] for event in events]
    assert [event["sequence"] for event in events] == list(range(1, len(events) + 1))
    assert topics[:2] == ["pipeline_run.created", "pipeline_run.started"]
    assert topics[-1] == "pipeline_run.completed"
    assert sorted(event["window"]["index"] for event in events if "window" in event) == [0, 1, 2]
    assert await api.events(run_id, {"Last-Event-ID": "3"}) == events[3:]
    path = f"/pipeline-runs/{run_id}/events"
    assert (await api.get(path, {"Last-Event-ID": str(len(events))})).status == 204
    assert (await api.get(path, {"Last-Event-ID": "x"})).refusal == (422, "invalid_request")


async def test_a_files_metadata_is_that_of_the_latest_run_to_write_it(api):
    file_id = await api.upload(clip(audio=False))
    await api.succeeded(await api.start(STEPS, file_id))
    sparser = {
        "again": {"type": "sample_frames", "namespace": "frames", "with": {"every_ms": 3000}}
    }
    await api.succeeded(await api.start(sparser, file_id))
    path = f"/files/{file_id}/pipeline-metadata"
    listed = await api.every(path, limit=1)
    assert [(each["namespace"], each["step_key"]) for each in listed] == [
        ("frames", "again"),
        ("probe", "probe"),
    ]
    (latest,) = await api.every(f"{path}/frames", "outputs")
    assert latest["output"]["metadata"] == {"every_ms": 3000, "frame_count": 2}
    assert (await api.get(f"{path}/other")).refusal == (404, "namespace_not_found")


async def test_deleting_a_file_cancels_its_runs_and_leaves_only_a_record(api, store):
    file_id, run_id, bodies = await api.in_mid_upload(STEPS)
    (frame, *_) = await api.every(f"/pipeline-runs/{run_id}/frames/frames")
    for _ in range(2):
        assert (await api.post(f"/files/{file_id}/delete")).ok()["status"] == "deleted"
    assert statuses(await api.run(run_id)) == {"probe": "cancelled", "frames": "cancelled"}
    for path in (f"/pipeline-runs/{run_id}/outputs/frames", f"/files/{file_id}/pipeline-metadata"):
        assert (await api.get(path)).refusal == (409, "file_deleted")
    assert (await api.using(None).get(frame["url"])).status == 404
    assert [listed async for _, listed in store.blobs.by_file()] == []
    assert (await api.put_fragment(file_id, 3, bodies[3])).refusal == (409, "file_deleted")
    assert (await api.post(f"/pipeline-runs/{run_id}/retry")).refusal == (409, "file_deleted")
