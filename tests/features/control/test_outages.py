"""An endpoint that is away for a while, and windows that fail while their file is arriving."""

import asyncio

import pytest

from services.site import free_ports
from store.runs import outages
from tests.support import boxes
from tests.support.api import segment, statuses, until
from tests.support.service import calling, note, serving


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    monkeypatch.setattr(outages, "FIRST_PROBE_MS", 40)


async def step_of(api, run_id, key):
    return next(each for each in (await api.run(run_id))["steps"] if each["step_key"] == key)


async def has_outage(api, run_id):
    async def look():
        return (await step_of(api, run_id, "model"))["outage"]

    return await until(look)


async def test_an_outage_is_waited_out_with_probes_and_the_newest_windows_go_first(api, endpoint):
    refusals, served = [429, 502, 503, 504], []

    def answer(request):
        if refusals:
            return refusals.pop(0) if is_all_sent.is_set() else 503
        served.append(request.index)
        return {}

    is_all_sent, service = asyncio.Event(), await endpoint(answer, max_concurrency=1)
    file_id = await api.new_file(boxes.init())
    steps = {"model": calling(service.id, 1000), "other": segment("join", 1000)}
    run_id = await api.start(steps, file_id)
    await api.put_fragments(file_id, boxes.seconds(12))
    await api.seal(file_id, 12)
    assert "503" in (await has_outage(api, run_id))["message"]
    assert (await api.read(f"/pipeline-endpoints/{service.id}"))["outage"]["since"]
    is_all_sent.set()

    run = await api.succeeded(run_id)
    assert served[0] >= 7  # those that were just refused stand aside for a moment
    assert (sorted(served), served.index(1) > served.index(6)) == ([*range(12)], True)
    assert len(service.heard) < 12 + 12
    assert {each["attempt"] for each in await api.windows(run_id, "model")} == {1}
    assert run["steps"][0]["outage"] is None
    assert (await api.read(f"/pipeline-endpoints/{service.id}"))["outage"] is None


async def test_no_connection_is_an_outage(api, file_id):
    (port,) = free_ports(1)
    async with serving(None, port) as service:
        await api.register("/pipeline-endpoints", service)
    run_id = await api.start({"model": calling(service.id)}, file_id)
    assert (await has_outage(api, run_id))["code"] == "endpoint_unreachable"
    async with serving(lambda _: {}, port):
        assert (await api.succeeded(run_id))["steps"][0]["attempt"] == 1


async def test_a_window_that_is_always_refused_holds_up_no_other_and_fails_after_a_day(
    api, endpoint, file_id, move_clock
):
    service = await endpoint(lambda request: 502 if request.index == 5 else {}, max_concurrency=1)
    run_id = await api.start({"model": calling(service.id, 1000)}, file_id)
    await api.some_outputs(run_id, "model", 5)
    await has_outage(api, run_id)
    move_clock(24 * 60 + 1)
    assert (await api.ended(run_id))["error"]["code"] == "endpoint_error"


async def test_a_failed_window_stops_nothing_until_its_file_ends_and_a_retry_mends_it(
    api, endpoint
):
    broken = {1}
    model = await endpoint(lambda request: 400 if request.index in broken else {})
    other, file_id = await endpoint(lambda _: {}), await api.new_file(boxes.init())
    steps = {"model": calling(model.id, 1000), "other": calling(other.id, 1000)}
    run_id = await api.start(steps | {"last": {"type": "probe", "needs": ["model"]}}, file_id)
    seconds = boxes.seconds(8)
    await api.put_fragments(file_id, seconds[:4])

    async def has_failed():
        return (await step_of(api, run_id, "model"))["failed_window_count"]

    await until(has_failed)
    await api.put_fragments(file_id, seconds[4:], 4)
    await api.some_outputs(run_id, "model", 6)
    assert (await api.run(run_id))["status"] == "running"
    await api.seal(file_id, 8)
    run = await api.ended(run_id)
    assert (run["error"]["code"], run["error"]["step_key"]) == ("endpoint_error", "model")
    assert statuses(run) == {"model": "failed", "other": "succeeded", "last": "cancelled"}
    assert [len(await api.outputs(run_id, key)) for key in steps] == [7, 8]

    broken.clear()
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    await api.succeeded(run_id)
    assert (len(model.heard), len(other.heard)) == (9, 8)


async def test_a_retry_redoes_the_failed_windows_of_a_success_and_what_was_made_without_them(
    api, endpoint, file_id
):
    def detect(request):
        found = {"annotations": [note("car", request["window"]["start_ms"])]}
        return 400 if request.index in broken else found

    def count(request):
        return {"metadata": {"cars": len(request["metadata"]["model"]["annotations"])}}

    async def counts(key):
        return [each["output"]["metadata"]["cars"] for each in await api.outputs(run_id, key)]

    broken, model, counter = {2}, await endpoint(detect), await endpoint(count)
    steps = {
        "model": calling(model.id, 1000, on_window_error="continue"),
        "pairs": calling(counter.id, 2000, needs=["model"]),
        "total": calling(counter.id, needs=["model"]),
    }
    run = await api.succeeded(run_id := await api.start(steps, file_id))
    assert [step["failed_window_count"] for step in run["steps"]] == [1, 0, 0]
    ends = [e for e in await api.events(run_id) if e["topic"] == "pipeline_step.completed"]
    assert {e["step_key"]: e["failed_window_count"] for e in ends}["model"] == 1
    assert (await counts("pairs"), await counts("total")) == ([2, 1, 2], [5])

    broken.clear()
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    run = await api.succeeded(run_id)
    assert (await counts("pairs"), await counts("total")) == ([2, 2, 2], [6])
    assert (len(model.heard), len(counter.heard)) == (7, 6)
    assert run["steps"][0]["failed_window_count"] == 0
    assert (await api.post(f"/pipeline-runs/{run_id}/retry")).refusal == (409, "run_not_retryable")
