"""Ordered steps, and definitions that name their endpoints."""

import asyncio

import pytest
from sqlalchemy import select

from store.database import Reader
from store.database.schema import first_states, tasks
from tests.features.models.support import begun, fill, metadata, recorded, run_of
from tests.support.api import segment, statuses, until
from tests.support.service import calling, note

pytestmark = [pytest.mark.heavy, pytest.mark.on_cluster_too]


def count(heard):
    state = [*(heard["state"] or []), heard.index]
    return {"state": state, "metadata": {"seen": state}}


async def last_seen(api, run_id):
    await api.ended(run_id)
    return (await metadata(api, run_id, "a"))[-1]["seen"]


def counting(service, **fields):
    return {"a": calling(service.id, 1000, ordered=True, **fields)}


async def test_windows_come_one_at_a_time_in_order_through_retries(api, endpoint, store):
    service = await endpoint(lambda h: 500 if (h.index % 3, h["attempt"]) == (0, 1) else count(h))
    run_id = await api.start(counting(service), await api.synthetic(8))
    assert await last_seen(api, run_id) == [*range(8)]
    assert [each.index for each in service.heard] == sorted([*range(8), 0, 3, 6])
    assert service.most_in_flight == 1
    kept = select(tasks.c.window_index).where(tasks.c.state.is_not(None))
    assert await store.database.read(Reader.values, int, kept) == [7]


async def test_a_window_that_is_skipped_or_returns_no_state_passes_it_on(api, endpoint):
    gate = await endpoint(lambda h: {"metadata": {"go": h.index not in (0, 2, 3)}})
    service = await endpoint(lambda h: {} if h.index == 4 else count(h))
    when = {"path": "gate.metadata.go", "op": "eq", "value": True}
    steps = {
        "gate": calling(gate.id, 1000),
        "go": segment("filter", 1000, needs=["gate"], when=when),
    }
    run_id = await api.start(steps | counting(service, needs=["go"]), await api.synthetic(7))
    assert await last_seen(api, run_id) == [1, 5, 6]


async def test_a_retry_does_again_all_that_followed_a_failed_window(api, endpoint):
    service = await endpoint(lambda h: 422 if (h.index, h["attempt"]) == (2, 1) else count(h))
    run_id = await api.start(counting(service, on_window_error="continue"), await api.synthetic(5))
    assert await last_seen(api, run_id) == [0, 1, 3, 4]
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    assert await last_seen(api, run_id) == [0, 1, 2, 3, 4]
    assert [each.index for each in service.heard[5:]] == [2, 3, 4]


@pytest.mark.parametrize(("size", "is_taken"), [((256 << 10) - 2, True), ((256 << 10) - 1, False)])
async def test_a_state_may_have_256_kib_and_come_by_callback(api, endpoint, size, is_taken):
    async def answer(heard):
        output = {"state": "x" * size, "metadata": {"size": len(heard["state"] or "")}}
        await api.post(heard["callback"]["url"], {"status": "succeeded", "output": output})
        return 202

    run = await api.ended(await api.start(counting(await endpoint(answer)), await api.synthetic(2)))
    if is_taken:
        assert await metadata(api, run["id"], "a") == [{"size": 0}, {"size": size}]
    else:
        assert "state: A state has at most 256 KiB" in run["error"]["message"]


@pytest.mark.parametrize(
    ("second", "version", "is_carried"),
    [
        ({"start_s": 2}, 1, True),
        ({"start_s": 1}, 1, True),
        ({"start_s": 7}, 1, True),
        ({"start_s": 8}, 1, False),
        ({"start_s": 2}, 2, False),
        ({"start_s": 2, "camera": "rear"}, 1, False),
        ({"start_s": 2, "stream": "truck-2"}, 1, False),
    ],
)
async def test_state_carries_only_into_a_file_that_follows(
    api, endpoint, second, version, is_carried
):
    pipeline_id = await api.new_pipeline(steps := counting(await endpoint(count)))
    body = {"definition": {"steps": steps | {"b": {"type": "probe"}}}, "promote": False}
    (await api.post(f"/pipelines/{pipeline_id}/versions", body)).ok(201)
    await api.succeeded(await run_of(api, pipeline_id, await recorded(api, 0, 2, camera="front")))
    file_id = await recorded(api, seconds=2, **{"camera": "front"} | second)
    seen = await last_seen(api, await run_of(api, pipeline_id, file_id, version=version))
    assert seen == [0, 1] * (1 + is_carried)


async def test_a_file_waits_for_the_one_before_while_other_cameras_go_on(api, endpoint, store):
    pipeline_id = await api.new_pipeline(counting(await endpoint(count)))
    first_id = await begun(api, 0)
    await run_of(api, pipeline_id, first_id)
    later_ids = [await recorded(api, start_s, 2) for start_s in (2, 4)]
    second, third = [await run_of(api, pipeline_id, each) for each in later_ids]
    rear = await run_of(api, pipeline_id, await recorded(api, 2, 2, camera="rear"))
    assert await last_seen(api, rear) == [0, 1]

    async def outage():
        return (await api.run(second))["steps"][0]["outage"]

    assert first_id in (await until(outage))["message"]
    await fill(api, first_id, 2)
    async with asyncio.timeout(20):  # before the sweep would find it
        assert await last_seen(api, third) == [0, 1] * 3
    for file_id in later_ids:
        (await api.post(f"/files/{file_id}/delete")).ok()
    assert await store.database.read(Reader.values, str, select(first_states.c.state)) == []


async def test_a_file_that_is_wholly_skipped_passes_the_state_on(api, endpoint):
    when = {"not": {"path": "file.labels.cab.state", "op": "eq", "value": "parked"}}
    steps = {"go": {"type": "filter", "when": when}} | counting(await endpoint(count), needs=["go"])
    pipeline_id = await api.new_pipeline(steps)
    for number, labels in enumerate([{}, {"cab.state": "parked"}, {"cab.state": "moving"}]):
        run_id = await run_of(api, pipeline_id, await recorded(api, number * 9, 9, labels=labels))
    assert await last_seen(api, run_id) == [*range(9)] * 2


async def test_a_batch_in_any_order_does_not_wait_for_itself(api, endpoint, client):
    pipeline_id = await api.new_pipeline(counting(await endpoint(count)))
    file_ids = [await recorded(api, start_s, 2) for start_s in (4, 2, 0)]
    batch = await client.create_pipeline_batch(pipeline_id, file_ids, max_in_flight=1)
    await client.wait_for_pipeline_batch(batch["id"])
    (run,) = await api.every("/pipeline-runs", file_id=file_ids[0])
    assert await last_seen(api, run["id"]) == [0, 1] * 3


async def test_a_filter_reads_the_files_stream_and_camera_beside_a_namespace_of_that_name(
    api, endpoint
):
    service = await endpoint(lambda _: {"annotations": [note("a", 0)]})
    tests = [
        {"path": "file.stream", "op": "contains", "value": "north"},
        {"path": "file.camera", "op": "in", "value": ["cabin"]},
        {"path": "file.annotations", "op": "non_empty"},
    ]
    steps = {
        "file": calling(service.id),
        "go": {"type": "filter", "needs": ["file"], "when": {"all": tests}},
    }
    pipeline_id, found = await api.new_pipeline(steps), []
    for stream, camera in (("north-1", "cabin"), ("north-1", None), ("south-1", "cabin")):
        run_id = await run_of(api, pipeline_id, await recorded(api, stream=stream, camera=camera))
        found.append(statuses(await api.ended(run_id))["go"])
    assert found == ["succeeded", "skipped", "skipped"]


async def test_a_name_stands_for_the_endpoint_that_has_it_now(api, endpoint):
    steps = {"a": {"type": "endpoint", "with": {"endpoint": "plates", "params": {"zone": 3}}}}
    body = {"name": "p", "definition": {"steps": steps}}
    assert (await api.post("/pipelines", body)).issues == [
        ("steps.a.with.endpoint", "endpoint_not_found")
    ]
    old = await endpoint(lambda _: {}, name="plates")
    taken = await api.post("/pipeline-endpoints", {"url": old.url, "name": "plates"})
    assert taken.refusal == (409, "endpoint_name_taken")
    pipeline_id, file_id = await api.new_pipeline(steps), await api.synthetic(1)
    await api.succeeded(await run_of(api, pipeline_id, file_id))
    (await api.post(f"/pipeline-endpoints/{old.id}/archive")).ok()
    run = await api.ended(await run_of(api, pipeline_id, file_id))
    assert run["error"]["code"] == "endpoint_not_found"
    new = await endpoint(lambda _: {}, name="plates")
    (await api.post(f"/pipeline-runs/{run['id']}/retry")).ok()
    await api.succeeded(run["id"])
    assert [each["params"] for each in old.heard + new.heard] == [{"zone": 3}] * 2


@pytest.mark.parametrize(
    ("step", "found"),
    [
        ({"type": "probe", "ordered": True}, ("ordered", "not_allowed")),
        ({"type": "python"}, ("with.function", "required")),
        ({"type": "python", "with": {"function": "os:system"}}, ("with.function", "invalid_value")),
        (
            {"type": "python", "with": {"function": "a", "params": {"n": 2**60}}},
            ("with.params", "invalid_value"),
        ),
        (
            {"type": "python", "with": {"function": "a", "params": {"n": "x" * 70_000}}},
            ("with.params", "out_of_range"),
        ),
        (
            {"type": "filter", "when": {"path": "file.name", "op": "exists"}},
            ("when.path", "invalid_value"),
        ),
    ],
)
async def test_what_is_wrong_with_a_step_is_named(api, step, found):
    reply = await api.post("/pipelines", {"name": "p", "definition": {"steps": {"a": step}}})
    assert reply.issues == [(f"steps.a.{found[0]}", found[1])]
