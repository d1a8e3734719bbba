from aiohttp import web

from store.access.keys import create_key
from store.webhooks import deliveries
from store.webhooks.model import TOPICS
from tests.features.clips.support import raise_each_topic
from tests.support import boxes
from tests.support.api import segment, until
from tests.support.service import calling, hang, note
from tests.support.ways import push, tus_file


async def log_of(api, hook, count, **query):
    async def look():
        found = await api.every(f"/webhooks/{hook.id}/deliveries", **query)
        return len(found) == count and found

    return await until(look)


async def test_every_topic_is_sent_signed_and_a_runs_events_are_numbered(
    api, store, webhook, endpoint, move_clock
):
    hook = await webhook("*", "finding.created")
    await raise_each_topic(api, store.database)
    service = await endpoint(lambda heard: 500 if heard["attempt"] == 1 else 202)
    file_id, expiring = (
        await api.synthetic(2),
        {"type": "review", "with": {"expires_after_ms": 60_000}},
    )
    steps = {
        "a": calling(service.id, 1000, notify=True),
        "b": expiring,
        "c": {"type": "probe", "needs": ["b"]},
    }
    run_id = await api.start(steps, file_id)
    waiting = sorted(await service.has_heard(2, lambda h: h["attempt"] == 2), key=lambda h: h.index)
    await hook.has_heard(1, lambda heard: heard["topic"].endswith("waiting_external"))
    move_clock(minutes=0.2)
    for heard in waiting:
        await api.post(
            heard["callback"]["url"],
            {"status": "succeeded", "output": {"annotations": [note("a", 1000)]}},
        )
    await hook.has_heard(1, lambda heard: heard["topic"] == "pipeline_step.completed")

    async def is_all_delivered():
        return not await api.every(f"/webhooks/{hook.id}/deliveries", status="pending")

    await until(is_all_delivered)  # or the jump would end a lease, and its event be sent again
    move_clock(minutes=2)
    await api.ended(run_id)
    await api.post(f"/pipeline-runs/{run_id}/retry")
    (review,) = await until(lambda: api.every("/pipeline-reviews", status="pending"))
    await api.post(f"/pipeline-reviews/{review['id']}/reject")
    events = await api.events(run_id)
    body = {
        "pipeline_id": await api.new_pipeline({"a": {"type": "join"}}),
        "runs": [{"file_id": file_id}],
    }
    await api.post("/pipeline-batches", body)
    await api.post(f"/pipeline-runs/{await api.start({'a': expiring}, file_id)}/cancel")
    await tus_file(api, 0)

    async def has_all():
        of_run = [
            h for h in hook.heard if h["data"].get("run_id") == run_id and "sequence" in h["data"]
        ]
        return {heard["topic"] for heard in hook.heard} == set(TOPICS) and len(of_run) == len(
            events
        )

    await until(has_all)
    sent = [heard.verified(hook.secret) for heard in hook.heard]
    of_run = sorted(
        (e for e in sent if e["data"].get("run_id") == run_id and "sequence" in e["data"]),
        key=lambda e: e["data"]["sequence"],
    )
    assert [each["topic"] for each in of_run] == [event["topic"] for event in events]
    assert len(TOPICS) == 31


async def test_only_windows_with_notify_are_sent_with_output_and_time_in_mid_upload(
    api, store, webhook, endpoint
):
    hook = await webhook("pipeline_window.completed", "file.*")
    service = await endpoint(lambda heard: 400 if heard.index else {"annotations": [note("a", 5)]})
    noisy = calling(service.id, 1000, notify=True, on_window_error="continue")
    pipeline = await api.new_pipeline({"noisy": noisy, "quiet": segment("join", 1000)})
    await api.using((await store.database.write(create_key, "other", "tests"))[1]).synthetic(1)
    facts = {"recorded_at": "2026-03-01T14:03:00Z", "label": "route=A7", "pipeline": pipeline}
    status = (
        await push(api, "van", boxes.init() + b"".join(boxes.seconds(2)), more="1", **facts)
    ).ok()
    windows = await hook.has_heard(2, lambda heard: "window" in heard["data"])
    good, bad = sorted(
        (heard["data"] for heard in windows), key=lambda data: data["window"]["index"]
    )
    assert (good["status"], good["output"]["annotations"]) == ("succeeded", [note("a", 5)])
    assert (bad["status"], bad["output"], bad["error"]["code"]) == (
        "failed",
        None,
        "endpoint_error",
    )
    assert bad["window"]["started_at"] == "2026-03-01T14:03:01.000Z"
    await push(api, "van", b"")
    await api.succeeded(status["run_id"])
    logged = [each["topic"] for each in await log_of(api, hook, 5, status="delivered")][::-1]
    assert logged == [
        "file.receiving",
        *["pipeline_window.completed"] * 2,
        "file.sealed",
        "file.ready",
    ]
    facts = {
        (d["file_id"], d["stream"], d["labels"]["route"], d["recorded_at"])
        for d in (h["data"] for h in hook.heard)
    }
    assert facts == {(status["file_id"], "van", "A7", "2026-03-01T14:03:00.000Z")}


async def test_a_delivery_is_retried_under_one_id_for_a_day_and_logged_for_a_week(
    api, store, webhook, move_clock
):
    statuses = iter([500, 302, 404, 200])
    flaky = await webhook("file.ready", answer=lambda _: next(statuses))
    busy = {"status": 503, "text": "Busy", "headers": {"Retry-After": "3600"}}
    down = await webhook("file.ready", answer=lambda _: web.Response(**busy))
    await api.synthetic(1)
    (delivered,) = await log_of(api, flaky, 1, status="delivered")
    assert (delivered["attempt"], delivered["response_status"], delivered["error"]) == (
        4,
        200,
        None,
    )
    assert {(h.http.headers["webhook-id"], h.body) for h in flaky.heard} == {
        (delivered["id"], flaky.heard[0].body)
    }

    async def has_failed_again(attempt):
        (entry,) = await log_of(api, down, 1)
        return (
            entry["attempt"] == attempt
            and entry["next_attempt_at"][:13] > entry["attempted_at"][:13]
        )

    await until(lambda: has_failed_again(1))
    move_clock(minutes=22 * 60)
    await until(lambda: has_failed_again(2))
    move_clock(minutes=24 * 60)
    (failed,) = await log_of(api, down, 1, status="failed")
    assert (failed["attempt"], failed["error"], failed["next_attempt_at"]) == (
        3,
        "It answered 503: Busy",
        None,
    )
    for days, count in ((6, 1), (8, 0)):
        move_clock(minutes=days * 24 * 60)
        await store.database.write(deliveries.prune)
        assert len(await api.every(f"/webhooks/{down.id}/deliveries")) == count


async def test_a_dead_receiver_delays_no_other_and_a_deleted_one_gets_no_more(api, webhook):
    dead, alive = await webhook("file.receiving", answer=hang), await webhook("file.receiving")
    for _ in range(30):
        await api.new_file()
    await log_of(api, alive, 30, status="delivered")
    assert {each["error"] for each in await log_of(api, dead, 30, status="pending")} == {None}
    assert "signing_secret" not in (await api.send("DELETE", f"/webhooks/{alive.id}")).ok()
    await api.new_file()
    await log_of(api, dead, 31)
    assert ([each["id"] for each in await api.every("/webhooks")], len(alive.heard)) == (
        [dead.id],
        30,
    )
    reply = await api.post("/webhooks", {"url": alive.url, "topics": ["file.ready", "files.*"]})
    assert reply.issues == [("topics.1", "invalid_value")]


async def test_deleting_a_file_drops_its_outputs_that_were_still_to_be_sent(api, webhook, file_id):
    hook = await webhook("pipeline_window.completed", answer=lambda _: 503)
    await api.succeeded(await api.start({"a": segment("join", 3000, notify=True)}, file_id))
    await log_of(api, hook, 2, status="pending")
    await api.post(f"/files/{file_id}/delete")
    assert await api.every(f"/webhooks/{hook.id}/deliveries") == []
