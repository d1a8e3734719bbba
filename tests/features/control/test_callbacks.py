import asyncio
from datetime import datetime

from tests.support.api import statuses, until
from tests.support.service import calling, hang, note

HEARTBEAT = {"status": "heartbeat"}


def success(**output):
    return {"status": "succeeded", "output": output}


def failure(**error):
    return {"status": "failed", "error": {"message": "Model unavailable", **error}}


async def call_back(api, heard, body):
    return await api.using(None).post(heard["callback"]["url"], body)


async def waiting_step(api, run_id, attempt=1):
    async def look():
        (step,) = (await api.run(run_id))["steps"]
        return (step["status"], step["attempt"]) == ("waiting_external", attempt) and step

    return await until(look)


async def test_after_a_202_the_step_waits_and_only_its_first_result_counts(api, endpoint, file_id):
    service = await endpoint(lambda _: 202)
    run_id = await api.start({"a": calling(service.id)}, file_id)
    step, (heard,) = await waiting_step(api, run_id), service.heard
    assert step["deadline_at"] == heard["deadline_at"]

    url, anyone = heard["callback"]["url"], api.using(None)
    for forged in (url[:-1] + "01"[url.endswith("0")], url.replace("_0_1_", "_0_2_"), url[:-33]):
        assert (await anyone.post(forged, success())).refusal == (401, "unauthorized")
    malformed = [{}, [], {"status": "done"}, failure(message=""), failure(message="a" * 1001)]
    for body in (*malformed, failure(code="Bad"), failure(code="a" * 65), {"status": "failed"}):
        assert (await call_back(api, heard, body)).refusal == (422, "invalid_request")
    assert (await anyone.send("POST", url, data=b"{")).refusal == (400, "invalid_json")
    assert await waiting_step(api, run_id) == step

    result = success(metadata={"a": 1, "b": 2}, annotations=[note("face", 5)])
    (await call_back(api, heard, result)).ok()
    run = await api.succeeded(run_id)
    (await call_back(api, heard, result)).ok()
    for late in (success(), failure(), HEARTBEAT):
        assert (await call_back(api, heard, late)).refusal == (409, "step_not_waiting")
    assert (await api.outputs(run_id, "a"))[0]["output"] == result["output"]
    assert (await api.run(run_id), run["steps"][0]["deadline_at"]) == (run, None)
    topics = [event["topic"] for event in await api.events(run_id) if "step" in event["topic"]]
    assert [each.split(".")[1] for each in topics] == ["started", "waiting_external", "completed"]


async def test_a_heartbeat_moves_the_deadline_and_a_missed_one_is_retried(
    api, endpoint, file_id, move_clock
):
    service = await endpoint(lambda _: 202)
    run_id = await api.start({"a": calling(service.id)}, file_id)
    first = await waiting_step(api, run_id)
    move_clock(minutes=50)
    deadline_at = (await call_back(api, service.heard[0], HEARTBEAT)).ok()["deadline_at"]
    moved = datetime.fromisoformat(deadline_at) - datetime.fromisoformat(first["deadline_at"])
    assert moved.total_seconds() // 60 == 50

    async def shows_it():
        return (await waiting_step(api, run_id))["deadline_at"] == deadline_at

    move_clock(minutes=100)
    await until(shows_it)
    move_clock(minutes=111)
    assert (await call_back(api, service.heard[0], success())).refusal == (409, "step_not_waiting")
    await waiting_step(api, run_id, attempt=2)
    move_clock(minutes=200)
    await waiting_step(api, run_id, attempt=3)
    move_clock(minutes=300)
    assert (await api.ended(run_id))["error"]["code"] == "callback_timeout"
    assert len({heard["callback"]["url"] for heard in service.heard}) == 3


async def test_a_failure_is_retried_only_if_it_says_so(api, endpoint, file_id):
    service = await endpoint(lambda _: 202)
    run_id = await api.start({"a": calling(service.id)}, file_id)
    await waiting_step(api, run_id)
    for _ in range(2):
        (await call_back(api, service.heard[0], failure(retryable=True))).ok()
        await waiting_step(api, run_id, attempt=2)
    (await call_back(api, service.heard[1], failure(code="model_unavailable"))).ok()
    error = {"code": "model_unavailable", "message": "Model unavailable", "step_key": "a"}
    assert ((await api.ended(run_id))["error"], len(service.heard)) == (error, 2)


async def test_a_bad_output_in_a_callback_fails_its_window_and_is_told_why(api, endpoint, file_id):
    service = await endpoint(lambda _: 202)
    run_id = await api.start({"a": calling(service.id, 3000, on_window_error="continue")}, file_id)
    first, second = sorted(await service.has_heard(2), key=lambda heard: heard.index)
    outside = await call_back(api, first, success(annotations=[note("a", 3001)]))
    assert (outside.refusal, outside.issues) == (
        (422, "invalid_output"),
        [("annotations.0", "out_of_range")],
    )
    assert (await call_back(api, second, success(metadata={"a": "a" * (4 << 20)}))).status == 413
    await api.ended(run_id)
    assert [each["error"]["code"] for each in await api.windows(run_id, "a")] == [
        "invalid_output"
    ] * 2


async def test_a_callback_that_beats_its_answer_is_recorded_whatever_that_is(
    api, endpoint, file_id
):
    async def call_back_first(heard):
        (await call_back(api, heard, HEARTBEAT)).ok()
        (await call_back(api, heard, success(metadata={"by": "callback"}))).ok()
        await api.some_outputs(heard["pipeline_run_id"], "a", heard.index + 1)
        return [202, 500, {"metadata": {"by": "answer"}}][heard.index]

    service = await endpoint(call_back_first)
    run_id = await api.start({"a": calling(service.id, 2000, limit=1)}, file_id)
    await api.succeeded(run_id)
    assert [e["output"]["metadata"] for e in await api.outputs(run_id, "a")] == [
        {"by": "callback"}
    ] * 3
    assert (len(service.heard), service.most_in_flight) == (3, 1)


async def test_a_cancel_ends_requests_in_flight_and_attempts_that_wait(api, endpoint, file_id):
    service = await endpoint(
        lambda heard: hang(heard) if heard.index and heard["attempt"] == 1 else 202
    )
    run_id = await api.start({"a": calling(service.id, 3000)}, file_id)
    first = await service.has_heard(2)
    assert statuses((await api.post(f"/pipeline-runs/{run_id}/cancel")).ok()) == {"a": "cancelled"}

    async def is_hung_up_on():
        return not service.in_flight

    await until(is_hung_up_on)
    (await api.post(f"/pipeline-runs/{run_id}/retry")).ok()
    second = (await service.has_heard(4))[2:]
    replies = await asyncio.gather(*(call_back(api, heard, success()) for heard in first + second))
    assert [reply.status for reply in replies] == [409, 409, 200, 200]
    await api.succeeded(run_id)


async def test_a_failure_that_beats_a_good_answer_counts(api, endpoint, file_id):
    async def fail_first(heard):
        (await call_back(api, heard, failure(code="no_gpu"))).ok()
        return {}

    run = await api.ended(await api.start({"a": calling((await endpoint(fail_first)).id)}, file_id))
    assert (run["status"], run["error"]["code"]) == ("failed", "no_gpu")
