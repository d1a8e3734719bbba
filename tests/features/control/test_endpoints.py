"""Registering an endpoint, the request that it gets, and what its answers mean."""

import asyncio
import json
import time
from datetime import datetime
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from sqlalchemy import select

from store.access.vault import Credentials, Vault
from store.database import schema
from tests.support.api import segment, statuses
from tests.support.judge import ffmpeg
from tests.support.media import clip, grays, number_shown, split
from tests.support.service import calling, hang, note
from tests.support.ways import by_whole, push

LOOPBACK = "http://127.0.0.1:9/never-called"


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


async def test_a_secret_and_headers_are_given_once_and_stored_encrypted(api, store):
    body = {"url": LOOPBACK, "headers": {"Authorization": "Bearer model-token"}}
    made = (await api.post("/pipeline-endpoints", body)).ok(201)
    secret, path = made.pop("signing_secret"), f"/pipeline-endpoints/{made['id']}"
    limits = [made[name] for name in ("timeout_ms", "callback_timeout_ms", "max_concurrency")]
    assert (secret[:6], limits) == ("whsec_", [30_000, 3_600_000, 8])
    assert [await api.read(path)] == await api.every("/pipeline-endpoints") == [made]
    stored = await store.database.read(lambda reader: reader.all(tuple, select(schema.endpoints)))
    assert not [each for each in ("model-token", secret[6:]) if each in f"{made} {stored}"]
    assert (await api.send("PUT", path, json=body)).status == 405


async def test_bad_headers_and_limits_are_each_named(api):
    ours = "Host connection Keep-Alive Upgrade TE Trailer Transfer-Encoding Expect Content-Length"
    ours += " content-type Content-Encoding User-Agent Proxy-Authorization Webhook-Id"
    headers = dict.fromkeys(ours.split(), "a") | {"A b": "a", "X": "a\r\nB: c"}
    limits = {"timeout_ms": 999, "callback_timeout_ms": 2_592_000_001, "max_concurrency": 1025}
    reply = await api.post("/pipeline-endpoints", {"url": "ftp://a/", "headers": headers, **limits})
    assert reply.issues == sorted(
        [(f"headers.{name}", "not_allowed") for name in ours.split()]
        + [(path, "invalid_value") for path in ("url", "headers.A b", "headers.X")]
        + [(name, "out_of_range") for name in limits]
    )
    for headers, code in (
        ({"a": "", "A": ""}, "duplicate"),
        (dict.fromkeys("abcdefghijklmnopq", ""), "out_of_range"),
    ):
        reply = await api.post("/pipeline-endpoints", {"url": LOOPBACK, "headers": headers})
        assert reply.issues == [("headers", code)]


async def test_an_archived_endpoint_takes_no_new_version_and_fails_its_runs(api, endpoint, file_id):
    service, nobody = await endpoint(lambda _: {}), "00000000-0000-4000-8000-000000000000"
    pipeline_id = await api.new_pipeline({"a": calling(service.id)})
    unfinished = await api.new_file(split(clip())[0])
    waiting = await api.start({"a": calling(service.id, 1000)}, unfinished)
    await api.has_status(waiting, "running")
    assert (await api.post(f"/pipeline-endpoints/{service.id}/archive")).ok()["archived_at"]
    assert await api.every("/pipeline-endpoints") == []
    assert len(await api.every("/pipeline-endpoints", include_archived="true")) == 1

    steps = {"a": calling(service.id), "b": calling(nobody), "c": {"type": "prob"}}
    reply = await api.post(f"/pipelines/{pipeline_id}/versions", {"definition": {"steps": steps}})
    assert reply.issues == [
        ("steps.a.with.endpoint_id", "endpoint_archived"),
        ("steps.b.with.endpoint_id", "endpoint_not_found"),
        ("steps.c.type", "invalid_value"),
    ]
    new = (await api.post("/pipeline-runs", {"pipeline_id": pipeline_id, "file_id": file_id})).ok(
        201
    )
    await api.put_fragments(unfinished, split(clip())[1])
    await api.seal(unfinished, len(split(clip())[1]))
    for run_id in (new["id"], waiting):
        assert (await api.ended(run_id))["error"]["code"] == "endpoint_not_found"
    assert service.heard == []


async def test_a_window_is_sent_signed_in_mid_upload_with_media_that_needs_no_key(api, endpoint):
    headers, (init, bodies) = {"Authorization": "Bearer model-token"}, split(clip())
    service = await endpoint(lambda _: {"metadata": {"seen": True}}, headers=headers)
    steps = {
        "frames": segment("sample_frames"),
        "gate": segment("join", needs=["frames"]),
        "model": calling(service.id, 2000, needs=["gate"], namespace="found"),
    }
    facts = {"recorded_at": "2026-03-01T14:03:00Z", "label": "route=A7", "more": "1"}
    pipeline_id = await api.new_pipeline(steps)
    status = (
        await push(api, "van", init + b"".join(bodies[:5]), pipeline=pipeline_id, **facts)
    ).ok()
    (heard,) = await service.has_heard(1, lambda each: each.index == 1)
    request, run = heard.verified(service.secret), await api.run(status["run_id"])
    media, callback, key = (
        request.pop("media"),
        request.pop("callback"),
        f"{run['steps'][2]['id']}:1:1",
    )
    start_ms, end_ms = (request["window"][name] for name in ("start_ms", "end_ms"))
    assert request == {
        "pipeline_id": pipeline_id,
        "pipeline_version": 1,
        "pipeline_run_id": run["id"],
        "step_run_id": run["steps"][2]["id"],
        "step_key": "model",
        "namespace": "found",
        "attempt": 1,
        "idempotency_key": key,
        "external_id": "van",
        "deadline_at": callback["expires_at"],
        "timeout_ms": 30_000,
        "file": {
            "id": status["file_id"],
            "filename": "van",
            "status": "receiving",
            "duration_ms": None,
            "tracks": (await api.file(status["file_id"]))["tracks"],
            "stream": "van",
            "camera": None,
            "labels": {"route": "A7"},
            "recorded_at": "2026-03-01T14:03:00.000Z",
        },
        "window": (await api.windows(run["id"], "frames"))[1]["window"]
        | {"started_at": f"2026-03-01T14:03:{start_ms / 1000:06.3f}Z"},
        "telemetry": {"fixes": [], "fixes_truncated": False}
        | {"accelerations": [], "accelerations_truncated": False},
        "params": {},
        "state": None,
        "metadata": {
            "frames": {"metadata": {"every_ms": 1000, "frame_count": 2}, "annotations": []}
        },
    }
    sent = heard.http.headers
    assert (heard.http.method, sent["User-Agent"]) == ("POST", "Fragline-Pipelines/1")
    assert (sent["webhook-id"], sent["Authorization"]) == (key, "Bearer model-token")
    assert seconds(callback["expires_at"]) == pytest.approx(time.time() + 3600, abs=60)
    assert time.time() + 3600 < seconds(media["expires_at"]) <= time.time() + 4 * 3600

    anyone = api.using(None)
    assert [f["t_ms"] for f in media["frames"]] == [
        t for t in range(0, 6000, 1000) if start_ms <= t < end_ms
    ]
    assert grays(await anyone.download(media["frames"][0]["url"]))[0].shape == (96, 160)
    assert (await anyone.read(media["index_url"])).keys() == {"1", "2"}
    for name, kind, least in (
        ("source_url", "v", 50),
        ("audio_url", "a", 70),
        ("clip_url", "v", 20),
    ):
        listing = await asyncio.to_thread(
            ffmpeg, "-i", media[name], "-map", kind, "-f", "framecrc", "-"
        )
        assert listing.count(b"\n0,") >= least
    assert number_shown(grays(await anyone.download(media["clip_url"]))[0]) == 20
    token = urlsplit(media["index_url"]).query
    assert (
        await anyone.send("GET", f"/files/{await api.upload(clip(1))}/content?{token}")
    ).status == 403
    assert (await api.file(status["file_id"]))["status"] == "receiving"


async def test_a_whole_files_tracks_are_described(api, endpoint):
    service = await endpoint(lambda _: {})
    await api.succeeded(await api.start({"a": calling(service.id)}, await by_whole(api, clip(2))))
    video, audio = service.heard[0]["file"]["tracks"]
    assert (video["width"], audio["sample_rate"], audio["channels"]) == (160, 16000, 1)


async def test_a_file_step_gets_the_sealed_file_and_at_most_1000_frames(api, endpoint):
    service = await endpoint(lambda _: 204)
    often = {"type": "sample_frames", "with": {"every_ms": 100, "max_width": 16}}
    steps = {"a": often, "b": often, "model": calling(service.id, needs=["a", "b"])}
    run_id = await api.start(steps, await by_whole(api, clip(51, audio=False, movflags="")))
    run, (request,) = await api.succeeded(run_id), service.heard
    assert (request["window"], request["idempotency_key"]) == (None, f"{run['steps'][2]['id']}:1")
    file, media = request["file"], request["media"]
    assert (file["status"], file["duration_ms"], file["tracks"][0]["width"]) == (
        "ready",
        51_000,
        160,
    )
    assert [frame["t_ms"] for frame in media["frames"]] == [n // 2 * 100 for n in range(1000)]
    assert (media["frames_truncated"], media["audio_url"]) == (True, None)
    assert await api.outputs(run_id, "model") == [
        {"window": None, "output": {"metadata": {}, "annotations": []}}
    ]


async def test_a_window_gets_each_annotation_that_overlaps_it_even_from_a_later_overlap(
    api, endpoint, file_id
):
    may_answer = asyncio.Event()

    async def detect(heard):
        window = heard["window"]
        if heard.index == 1:
            await may_answer.wait()
        whole = note("span", window["start_ms"], window["end_ms"])
        return {
            "metadata": {"from": heard.index},
            "annotations": [whole, note("point", whole["start_ms"])],
        }

    first, second = await endpoint(detect), await endpoint(lambda _: {})
    steps = {"a": calling(first.id, 2000, 1000), "b": calling(second.id, 2000, needs=["a"])}
    run_id = await api.start(steps, file_id)
    await api.some_outputs(run_id, "a", 2)
    await api.some_outputs(run_id, "b", 1)
    assert [each.index for each in second.heard] == [2]  # which the late one does not reach
    assert (await api.run(run_id))["steps"][0]["watermark_ms"] == 1000
    may_answer.set()
    await api.succeeded(run_id)
    spans = [note("span", 0, 2000), note("span", 1000, 4000), note("span", 3000, 6000)]
    points = [note("point", span["start_ms"]) for span in spans]
    assert [each["metadata"]["a"] for each in sorted(second.heard, key=lambda h: h.index)] == [
        {"metadata": {"from": 0}, "annotations": [spans[0], points[0], spans[1], points[1]]},
        {"metadata": {"from": 1}, "annotations": [spans[1], spans[2], points[2]]},
        {"metadata": {"from": 2}, "annotations": [spans[2]]},
    ]


async def drip(heard):
    await (response := web.StreamResponse()).prepare(heard.http)
    while True:
        await response.write(b" ")
        await asyncio.sleep(0.1)


async def hang_up(heard):
    heard.http.transport.abort()
    return 200


async def test_passing_trouble_costs_one_attempt(api, endpoint, file_id):
    troubles = [*(lambda _, status=each: status for each in (408, 500, 501, 599)), hang, drip]
    service = await endpoint(
        lambda heard: troubles[heard.index](heard) if heard["attempt"] == 1 else {}, timeout_ms=1000
    )
    run_id = await api.start({"a": calling(service.id, 1000)}, file_id)
    await api.succeeded(run_id)
    assert [each["attempt"] for each in await api.windows(run_id, "a")] == [2] * 6
    assert len({heard["idempotency_key"] for heard in service.heard}) == len(service.heard) == 12


async def test_a_service_that_hangs_up_is_asked_again_with_the_same_key(api, endpoint, file_id):
    service = await endpoint(lambda heard: {} if service.heard[1:] else hang_up(heard))
    await api.succeeded(await api.start({"a": calling(service.id)}, file_id))
    assert [heard["attempt"] for heard in service.heard] == [1, 1]


async def test_retry_after_counts_up_to_an_hour(api, endpoint, file_id):
    waits = ["2", "86400", "soon"]
    service = await endpoint(
        lambda heard: web.Response(status=500, headers={"Retry-After": waits[heard.index]})
    )
    run_id = await api.start({"a": calling(service.id, 2000, on_window_error="continue")}, file_id)
    await service.has_heard(2, lambda heard: heard.index == 0)
    await api.post(f"/pipeline-runs/{run_id}/cancel")
    retries = [e for e in await api.events(run_id) if e["topic"] == "pipeline_step.retrying"]
    delays_ms = {e["window"]["index"]: e["delay_ms"] for e in retries if e["attempt"] == 1}
    assert delays_ms == {0: 2000, 1: 3_600_000, 2: pytest.approx(20, abs=5)}


async def flood(heard):
    await (response := web.StreamResponse()).prepare(heard.http)
    with pytest.raises(ConnectionError):  # noqa: PT012
        while True:
            await response.write(bytes(1 << 16))
            await asyncio.sleep(0)
    return response


async def test_refusals_redirects_and_bad_outputs_fail_at_once_and_say_why(api, endpoint):
    elsewhere, deep = await endpoint(lambda _: {}), json.loads('{"a":' * 33 + "1" + "}" * 33)
    cases = [
        (lambda _: web.Response(status=400, text="No such\nmodel"), "400: No such model"),
        (lambda _: web.Response(status=307, headers={"Location": elsewhere.url}), "not followed"),
        (lambda _: web.Response(text="<html>"), "not JSON"),
        (lambda _: [], "(top): Input should be an object"),
        (lambda _: {"faces": []}, "faces: Unknown field"),
        (lambda _: {"metadata": deep}, "metadata: Metadata nests"),
        (lambda _: web.Response(text="[" * 5000), "not JSON"),
        (lambda _: {"metadata": {"a": "a" * (1 << 20)}}, "1 MiB"),
        (flood, "1 MiB"),
        (lambda _: {"annotations": [note("a", 0)]}, "annotations.0: It must lie in its window"),
        (lambda _: {"annotations": [note("A", 10_000)]}, "annotations.0.kind"),
    ]
    service = await endpoint(lambda heard: cases[heard.index][0](heard))
    steps = {"a": calling(service.id, 1000, on_window_error="continue")}
    run_id = await api.start(steps, await api.synthetic(len(cases)))
    assert statuses(await api.ended(run_id)) == {"a": "failed"}
    for number, window in enumerate(await api.windows(run_id, "a")):
        code = "endpoint_error" if number < 2 else "invalid_output"
        assert (window["attempt"], window["error"]["code"]) == (1, code)
        assert cases[number][1] in window["error"]["message"]
    assert elsewhere.heard == []


async def test_a_connection_is_kept_and_one_that_was_closed_costs_no_attempt(
    api, endpoint, file_id
):
    service = await endpoint(lambda heard: hang_up(heard) if len(service.heard) == 4 else {})
    run = await api.succeeded(await api.start({"a": calling(service.id, 1000, limit=1)}, file_id))
    assert (run["steps"][0]["attempt"], len({heard.peer for heard in service.heard})) == (1, 2)
    assert service.heard[3].body == service.heard[4].body


async def test_a_secret_under_another_key_fails_with_the_setting_to_restore(
    api, store, endpoint, file_id
):
    service = await endpoint(lambda _: {})
    sealed = Vault(b"an earlier key").seal(service.id, Credentials(service.secret, {}))
    await store.database.write(lambda tx: tx.update(schema.endpoints, service.id, sealed=sealed))
    run = await api.ended(await api.start({"a": calling(service.id)}, file_id))
    assert "FRAGLINE_SECRET_KEY" in run["error"]["message"]


async def test_archiving_fails_even_a_step_that_continues_and_a_new_version_goes_on(
    api, endpoint, file_id
):
    async def archive_itself(_):
        (await api.post(f"/pipeline-endpoints/{old.id}/archive")).ok()
        return {}

    old, new = await endpoint(archive_itself), await endpoint(lambda _: {})
    step = calling(old.id, 2000, limit=1, on_window_error="continue")
    run = await api.ended(await api.start({"a": step}, file_id))
    assert (run["status"], run["error"]["code"]) == ("failed", "endpoint_not_found")
    definition = {"steps": {"a": calling(new.id)}}
    (await api.post(f"/pipelines/{run['pipeline_id']}/versions", {"definition": definition})).ok(
        201
    )
    again = await api.post(
        "/pipeline-runs", {name: run[name] for name in ("pipeline_id", "file_id")}
    )
    await api.succeeded(again.ok(201)["id"])
    assert (len(old.heard), new.heard[0].verified(new.secret)["pipeline_version"]) == (1, 2)


async def test_a_url_is_called_as_it_is_written_and_its_media_urls_expire(
    api, serve, file_id, move_clock
):
    odd_date = {"Retry-After": "Mon, 01 Jan 99999999999999999999 00:00:00 GMT"}
    service = await serve(lambda _: web.json_response({}, headers=odd_date))
    service.url += (signed := "/a%3Ab%40c?sp=%2Ftriggers%2Frun&sig=a%3Ab%7E")
    await api.register("/pipeline-endpoints", service)
    await api.succeeded(await api.start({"a": calling(service.id)}, file_id))
    assert service.heard[0].http.raw_path == f"/model{signed}"
    for minutes, status in ((239, 200), (241, 401)):
        move_clock(minutes)
        reply = await api.using(None).send("GET", service.heard[0]["media"]["index_url"])
        assert reply.status == status
