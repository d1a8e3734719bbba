import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from asyncio.subprocess import PIPE
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from standardwebhooks import Webhook

from fragline import (
    EndpointError,
    PipelineApiError,
    SignatureError,
    endpoint_app,
    post_callback,
    verify_endpoint_request,
)
from tests.support.api import segment, until
from tests.support.media import clip, grays
from tests.support.service import calling, serving
from tests.support.ways import by_tus

EXAMPLES = Path(__file__).parents[3] / "examples"
SECRET = "whsec_" + "c2VjcmV0" * 4


def signed(body, age_s=0):
    at = datetime.fromtimestamp(int(time.time()) - age_s, UTC)
    signature = Webhook(SECRET).sign("a:1", at, body)
    return {
        "Webhook-Id": "a:1",
        "Webhook-Timestamp": f"{at.timestamp():.0f}",
        "Webhook-Signature": signature,
    }


def test_a_request_is_verified_as_the_standard_library_signs_it():
    body = '{"step_key": "é"}'
    rotated = signed(body)
    rotated["Webhook-Signature"] = "v1,b2xk v1a,ü " + rotated["Webhook-Signature"]
    for headers in (signed(body), signed(body, 290), rotated):
        assert verify_endpoint_request(SECRET, headers, body.encode()) == {"step_key": "é"}
    assert verify_endpoint_request(SECRET, signed(body, 400), body, tolerance_s=500)
    for secret, headers, told in (
        (SECRET, {}, "missing"),
        (SECRET, signed(body, 310), "within 300 s"),
        (SECRET, signed(body, -310), "within 300 s"),
        (SECRET, signed(body + " "), "wrong"),
        (SECRET, signed(body) | {"Webhook-Id": "a:2"}, "wrong"),
        ("whsec_b3RoZXI=", signed(body), "wrong"),
        ("whsec_", signed(body), "must look like"),
    ):
        with pytest.raises(SignatureError, match=told):
            verify_endpoint_request(secret, headers, body)


async def test_post_callback_reports_and_hears_when_the_attempt_is_over(api):
    async with serving(lambda _: 202) as service:
        await api.register("/pipeline-endpoints", service)
        run_id = await api.start({"a": calling(service.id)}, await api.synthetic(1))
        url = (await service.has_heard(1))[0]["callback"]["url"]
    await asyncio.to_thread(post_callback, url, {"status": "succeeded", "output": {}})
    await api.succeeded(run_id)
    with pytest.raises(PipelineApiError, match="step_not_waiting"):
        await asyncio.to_thread(post_callback, url, {"status": "heartbeat"})


@pytest.fixture
async def run_with(api, client, unused_tcp_port, caplog):
    runners = []

    async def run_with(model, secret=None, **options):
        made = await client.create_pipeline_endpoint(
            f"http://127.0.0.1:{unused_tcp_port}/", **options
        )
        runners.append(
            web.AppRunner(
                endpoint_app(model, secret=secret or f"{SECRET} {made['signing_secret']}")
            )
        )
        await runners[0].setup()
        await web.TCPSite(runners[0], "127.0.0.1", unused_tcp_port).start()
        steps = {
            "frames": segment("sample_frames"),
            "a": calling(made["id"], 2000, needs=["frames"]),
        }
        return await api.start(steps, await api.upload(clip(4, audio=False)))

    yield run_with
    await runners[0].cleanup()


async def test_a_function_gets_its_frames_and_its_result_is_the_output(api, run_with):
    async def model(work):
        sizes = {frame.t_ms: grays(frame.jpeg)[0].shape for frame in work.frames}
        return {"metadata": {"sizes": sizes, "score": np.float32(0.5)}}

    await api.succeeded(run_id := await run_with(model))
    assert (await api.outputs(run_id, "a"))[1]["output"]["metadata"] == {
        "sizes": {"2000": [96, 160], "3000": [96, 160]},
        "score": 0.5,
    }


async def test_slow_work_is_accepted_kept_alive_and_called_back(api, run_with):
    may_end, deadlines, calls = threading.Event(), set(), []

    def model(work):
        calls.append(work.request["window"]["index"])
        may_end.wait(30)

    async def has_outlived_its_first_deadline():
        step = (await api.run(run_id))["steps"][1]
        deadlines.add(step["deadline_at"] if step["status"] == "waiting_external" else None)
        return len(deadlines) > 6

    run_id = await run_with(model, timeout_ms=2000, callback_timeout_ms=2000)
    await until(has_outlived_its_first_deadline)
    assert len(calls) == 1
    may_end.set()
    assert ((await api.succeeded(run_id))["steps"][1]["attempt"], sorted(calls)) == (1, [0, 1])


async def test_a_crash_is_retried_and_an_endpoint_error_is_final(api, run_with, monkeypatch):
    monkeypatch.setattr("fragline.endpoint.service.log.error", lambda *_, **__: None)

    def model(work):
        if work.request["attempt"] == 1:
            raise KeyError("weights")
        raise EndpointError("Too dark to tell", code="too_dark")

    run = await api.ended(run_id := await run_with(model))
    assert run["error"] == {"code": "too_dark", "message": "Too dark to tell", "step_key": "a"}
    retries = [e["error"] for e in await api.events(run_id) if e["topic"].endswith("retrying")]
    assert retries[0]["message"] == "KeyError: 'weights'"


async def test_a_request_with_another_secret_never_reaches_the_function(api, run_with):
    calls = []
    run = await api.ended(await run_with(calls.append, secret=SECRET))
    assert ("401: The signature is wrong" in run["error"]["message"], calls) == (True, [])


async def example(api, name, *arguments, **variables):
    environment = os.environ | {"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key} | variables
    command = (sys.executable, "-u", EXAMPLES / name, *map(str, arguments))
    return await asyncio.create_subprocess_exec(*command, env=environment, stdout=PIPE)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_that_is_given_nothing_says_how_to_run_it(path):
    plain = {name: text for name, text in os.environ.items() if not name.startswith("FRAGLINE_")}
    done = subprocess.run([sys.executable, path], env=plain, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"python examples/{path.name}" in done.stderr
    assert "Traceback" not in done.stderr


async def test_the_example_batch_runs_each_of_a_days_files_once(api):
    pipeline_id = await api.new_pipeline({"a": {"type": "probe"}})
    for recorded_at, told in (
        ("01T08", "1 recorded, 1 run"),
        ("02T08", "1 recorded, 0 run"),
        ("01T09", "2 recorded, 1 run"),
    ):
        await api.settled(await by_tus(api, clip(1), recorded_at=f"2026-03-{recorded_at}:00Z"))
        out, _ = await (
            await example(api, "nightly_batch.py", pipeline_id, "2026-03-01")
        ).communicate()
        assert out.decode() == f"2026-03-01: {told}, 0 failed\n"
    assert len(await api.every("/pipeline-runs", status="succeeded")) == 2


async def test_a_failure_is_the_answer_when_no_callback_gets_through(aiohttp_client):
    def fail(_):
        raise EndpointError("The lens is covered")

    client = await aiohttp_client(endpoint_app(fail, secret=SECRET))
    async with serving(lambda _: 404) as wrong_server:
        callback = {"url": wrong_server.url, "timeout_ms": 3_600_000}
        request = {"idempotency_key": "a:1", "timeout_ms": 30_000, "callback": callback}
        body = json.dumps(request | {"media": {"frames": []}})
        reply = await client.post("/", data=body, headers=signed(body))
    assert (reply.status, (await reply.json())["message"]) == (422, "The lens is covered")
