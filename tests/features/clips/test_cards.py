"""Clips of footage that is only on a card, and what a sync sends first and within its budget."""

import asyncio
import json
import signal
from contextlib import asynccontextmanager

import pytest

from tests.features.client.test_sync import Card
from tests.features.clips.support import (
    REAR,
    START,
    STREAM,
    SYNC,
    ask,
    at,
    ended,
    listed,
    loop_file,
    made,
    name_of,
    numbers,
    numbers_in,
    period,
    waiting,
)
from tests.features.telemetry.support import (
    drive,
    fixes,
    nmea,
    novatek_block,
    novatek_record,
    with_blocks,
    with_packets,
)
from tests.support.api import until
from tests.support.link import link_to

pytestmark = [pytest.mark.heavy, pytest.mark.on_cluster_too]

LONG_AGO_S = 1_772_400_000
NONE = (*SYNC, "--send", "none")


def fill(card, starts_s=(0, 4), seconds=4, form="mp4", cameras="F", **how):
    suffix = {"fragmented": "MP4"}.get(form, form.upper())
    return [
        card.write(
            name_of(start_s, camera, suffix),
            loop_file(start_s, seconds, form, REAR * (camera == "R"), **how),
            LONG_AGO_S,
        )
        for start_s in starts_s
        for camera in cameras
    ]


@asynccontextmanager
async def metered(card):
    """Puts a relay before the server, and yields the list of the sizes of what passes."""
    sizes, url = [], card.variables["FRAGLINE_HOST"]

    def count(chunk):
        sizes.append(len(chunk))
        return chunk

    async with link_to(url, count, count) as card.variables["FRAGLINE_HOST"]:
        yield sizes


async def excerpt_has(api, byte_count):
    async def look():
        return [
            f
            for f in await api.every("/files")
            if f["excerpt"] and f.get("next_byte", 0) > byte_count
        ]

    return await until(look)


@pytest.mark.parametrize(
    ("form", "killed"), [("mp4", None), ("ts", None), ("mp4", "sync"), ("ts", "server")]
)
async def test_forty_seconds_of_two_cameras_cost_little_more_than_their_bytes(
    deployment, tmp_path, form, killed
):
    api, card = deployment.api, Card(deployment.api, tmp_path)
    card.variables |= deployment.client_variables("ingest")
    paths = fill(card, (0, 60), 60, form, "FR", noise=24)
    span_bytes = sum(path.stat().st_size for path in paths) * 40 / 120
    options = (*NONE, "--limit-rate", round(span_bytes / 6)) if killed else NONE
    async with metered(card) as sizes:
        sync = await card.start(*options)
        try:
            await listed(api, 4)
            clip = (await ask(api, 35.5, 75.5)).ok(201)
            if killed:
                await until(lambda: asyncio.sleep(0, sum(sizes) > span_bytes * 0.45))
            if killed == "sync":
                sync.send_signal(signal.SIGKILL)
                await sync.wait()
                sync = await card.start(*options)
            for server in deployment.servers if killed == "server" else ():
                await server.stop(signal.SIGKILL)
            await asyncio.gather(
                *(each.start() for each in deployment.servers if killed == "server")
            )
            clip = await ended(api, clip)
        finally:
            sync.kill()
            said = (await sync.communicate())[1].decode()
            assert "Traceback" not in said, said
    assert [(part["camera"], part["gaps"]) for part in clip["files"]] == [
        ("front", []),
        ("rear", []),
    ]
    for part, offset in zip(clip["files"], (0, REAR), strict=True):
        assert numbers_in(await api.content(part["file_id"])) == numbers(35.5, 75.5, offset)
    print(f"The link carried {sum(sizes) / span_bytes:.3f} times the span's bytes.")
    assert span_bytes * 0.9 < sum(sizes) <= span_bytes * 1.3


@pytest.mark.once_on_cluster
@pytest.mark.parametrize(
    ("form", "tuning"),
    [
        ("mp4", "bframes=3:b-adapt=0:open-gop=1"),
        ("fragmented", "bframes=2:b-adapt=0"),
        ("ts", "bframes=2:b-adapt=0"),
        ("m2ts", ""),
        ("avi", ""),
    ],
)
async def test_a_truck_that_was_offline_delivers_the_frames_that_whole_files_give(
    api, card, form, tuning
):
    fill(card, (0, 4, 8), form=form, tuning=tuning, sound=form not in ("m2ts", "avi"))
    assert (await card.sync_once(*NONE)).status == 0
    assert await card.files() == []
    clip = (await ask(api, 2.5, 5.75)).ok(201)
    assert clip["status"] == "waiting_for_device"
    assert (await card.sync_once(*NONE)).status == 0
    (part,) = (await ended(api, clip))["files"]
    sent = [file for file in await card.files() if not file["clip"]]
    assert [bool(file["excerpt"]) for file in sent] == [form != "avi"] * 2
    assert [file["warnings"] for file in sent] == [[], []]

    assert (
        await card.sync_once("--stream", "whole", *SYNC[2:], "--state", card.state / "w")
    ).status == 0
    (of_whole,) = (await made(api, 2.5, 5.75, stream="whole"))["files"]
    shown = numbers_in(await api.content(part["file_id"]))
    assert shown == numbers_in(await api.content(of_whole["file_id"]))
    assert shown == list(range(shown[0], shown[-1] + 1))
    assert (part["gaps"], len(shown)) == (
        of_whole["gaps"],
        pytest.approx(len(numbers(2.5, 5.75)), abs=1),
    )


@pytest.mark.once_on_cluster
@pytest.mark.parametrize("carrier", ["blocks", "packets", "sidecar"])
async def test_an_excerpt_brings_its_telemetry(api, card, carrier):
    points = drive([30 + each for each in range(8)], start=START)
    data = loop_file(0, 8, "ts" if carrier == "packets" else "mp4", sound=False)
    if carrier == "blocks":
        data = with_blocks(data, [novatek_block(point, size=32 << 10) for point in points])
    elif carrier == "packets":
        data = with_packets(data, [novatek_record(point) for point in points], 15)
    else:
        card.write(name_of(0, suffix="nmea"), nmea(points), LONG_AGO_S)
    card.write(name_of(0, suffix="TS" if carrier == "packets" else "MP4"), data, LONG_AGO_S)
    await card.start(*NONE)
    await listed(api, 1)
    (part,) = (await made(api, 3.5, 6.5))["files"]
    found = await fixes(api, {"id": part["file_id"]})
    assert [round(fix["speed_kph"]) for fix in found] == [34, 35, 36]
    assert [fix["t_ms"] for fix in found] == pytest.approx([500, 1500, 2500], abs=70)
    assert numbers_in(await api.content(part["file_id"]))[0] == pytest.approx(
        numbers(3.5, 4)[0], abs=1
    )
    assert (await api.file(part["sources"][0]["file_id"]))["byte_size"] < len(data) / 2


async def test_coverage_and_health_follow_the_card_and_a_lost_file_is_a_gap(api, card):
    first, *_ = fill(card, (0, 4, 8), cameras="FR")
    card.write(name_of(20, folder="DCIM/Movie/RO"), loop_file(20, 4), LONG_AGO_S)
    await card.start(*SYNC, "--send", "events", "--budget", "2GB")

    async def lanes():
        reply = await api.get(f"/streams/{STREAM}/coverage", **period(-60, 60))
        return reply.json["cameras"] if reply.status == 200 else []

    async def is_stored():
        return (await api.get(f"/streams/{STREAM}")).json.get("backlog_bytes") == 0

    await until(is_stored)
    front = {"camera": "front", "on_server": [period(20, 24)], "on_device": [period(0, 12)]}
    rear = {"camera": "rear", "on_server": [], "on_device": [period(0, 12)], "events": []}
    assert await lanes() == [front | {"events": [period(20, 24) | {"kind": "event"}]}, rear]
    (stream,) = await api.every("/streams")
    told = {
        "state": "ok",
        "online": True,
        "send": "events",
        "budget_bytes": 2 * 10**9,
        "recording_count": 7,
    }
    assert told.items() <= stream["card"].items()
    assert len(loop_file(20, 4)) < stream["month_bytes"] < len(loop_file(20, 4)) + 50_000

    first.unlink()
    await listed(api, 6)
    front, rear = (await made(api, 3, 5))["files"]
    assert (front["gaps"], rear["gaps"]) == ([period(3, 4) | {"reason": "overwritten"}], [])
    assert numbers_in(await api.content(front["file_id"])) == numbers(4, 5)
    assert (await lanes())[0]["on_server"] == [period(4, 5), period(20, 24)]
    assert (await ask(api, 14, 16)).refusal == (422, "no_footage")


async def test_a_recording_that_is_locked_or_still_growing_is_fetched_too(api, card):
    (path,), growing = fill(card, (0,)), loop_file(4, 8, "ts", sound=False)
    with card.write(name_of(4, suffix="TS"), growing[: len(growing) // 8]).open("ab", 0) as camera:
        await card.start(*NONE)
        await listed(api, 2)
        (path.parent / "RO").mkdir()
        path.rename(path.parent / "RO" / path.name)
        clip = (await ask(api, 3, 7)).ok(201)
        await waiting(api, clip, "fetching")
        camera.write(growing[len(growing) // 8 : len(growing) * 3 // 4])
        (part,) = (await ended(api, clip))["files"]
    assert (part["gaps"], numbers_in(await api.content(part["file_id"]))) == ([], numbers(3, 7))


async def test_events_go_newest_first_and_then_the_rest_oldest_first(api, card):
    fill(card, (0, 4))
    for start_s in (8, 12):
        card.write(name_of(start_s, folder="DCIM/Movie/RO"), loop_file(start_s, 4), LONG_AGO_S)
    assert (await card.sync_once(*SYNC)).status == 0
    assert [file["recorded_at"] for file in await card.files()] == [at(12), at(8), at(0), at(4)]


async def test_a_request_and_an_event_interrupt_a_long_upload_which_then_resumes(api, card):
    (long,), _ = fill(card, (0,), 20, noise=64), fill(card, (30,))
    size = long.stat().st_size
    async with metered(card) as sizes:
        sync = await card.start(*SYNC, "--limit-rate", size // 25, "--idle-s", 0)

        async def has_begun():
            return sum(sizes) > size / 25 and await card.files()

        (begun,) = await until(has_begun)
        (part,) = (await made(api, 31, 32))["files"]
        assert numbers_in(await api.content(part["file_id"])) == numbers(31, 32)
        card.write(name_of(40, folder="DCIM/Movie/RO"), loop_file(40, 1), LONG_AGO_S)
        await until(lambda: card.files(label="kind=event", status="ready"))
        received = (await api.file(begun["id"]))["next_byte"]
        assert received < size

        async def has_gone_on():
            return (await api.file(begun["id"]))["next_byte"] > received

        await until(has_gone_on)
        sync.kill()
        await sync.wait()
        assert (await card.sync_once(*SYNC)).status == 0
    assert await api.content(begun["id"]) == long.read_bytes()
    assert sum(sizes) < 1.2 * sum(
        file["byte_size"] for file in await card.files() if not file["clip"]
    )


async def test_a_budget_bounds_the_month_over_restarts_and_keeps_a_fifth_for_requests(api, card):
    paths = fill(card, range(0, 80, 4), noise=24)
    budget = sum(path.stat().st_size for path in paths) // 2
    options = (*SYNC, "--budget", budget, "--json")
    async with metered(card) as sizes:
        told = [json.loads(line) for line in (await card.sync_once(*options)).out.splitlines()]
        assert [each["event"] for each in told].count("waiting") == 1
        sent_count = len(await card.files())
        await card.sync_once(*options)
        assert len(await card.files()) == sent_count
        assert budget * 0.6 < sum(sizes) < budget * 0.8

        small, large = (await ask(api, 73, 75)).ok(201), (await ask(api, 50, 70)).ok(201)
        await card.sync_once(*options)
        assert (await ended(api, small))["status"] == "ready"
        reason = (await waiting(api, large, "over_budget"))["waiting"]["message"]
        assert f"of its {budget:,} bytes for this month" in reason
        assert sum(sizes) <= (await api.read(f"/streams/{STREAM}"))["month_bytes"] <= budget
        await card.sync_once(*NONE, "--budget", budget * 2)
    (part,) = (await ended(api, large))["files"]
    assert numbers_in(await api.content(part["file_id"])) == numbers(50, 70)


async def test_a_device_answers_only_its_own_requests_and_only_with_the_times_asked_for(api):
    async def device(name):
        made_key = await api.post(
            "/keys", {"name": name, "scope": "ingest", "streams": ["truck-*"]}
        )
        return api.using(made_key.ok(201)["key"])

    own, other, path = await device("one"), await device("two"), f"/streams/{STREAM}/cards/sd"
    recording = {"id": "a", "path": name_of(0), "length_ms": 600_000}
    report = {"listing": "1", "changed": [recording]}
    assert (await own.post("/streams/van/cards/sd", report)).refusal == (403, "forbidden")
    assert (await own.post(path, report | {"after": "0"})).refusal == (409, "card_out_of_step")
    version = (await own.post(path, report)).ok()["version"]
    (await other.post(path, {"listing": "1"})).ok()
    assert (await own.get(f"{path}/requests", after=version, wait_s="0.01")).status == 204

    waits = asyncio.create_task(own.read(f"{path}/requests", after=version))
    clip = (await ask(api, 300, 301, wait_ms=600_000)).ok(201)
    (request,) = (await waits)["requests"]
    assert (request["recording_id"], request["start_ms"], request["end_ms"]) == (
        "a",
        300_000,
        301_000,
    )
    assert (await other.read(f"{path}/requests"))["requests"] == []
    assert (await own.get("/clips")).status == (await own.get("/streams")).status == 403

    answer, span = (
        f"{path}/requests/{request['id']}",
        {"format": "mp4", "start_ms": 300_000, "end_ms": 301_000},
    )
    assert (await other.post(f"{answer}/excerpt", span)).refusal == (404, "request_not_found")
    assert (await other.post(f"{answer}/decline", {"reason": "overwritten"})).status == 404
    assert (await own.post(f"{answer}/excerpt", span | {"start_ms": 0})).status == 422
    file = (await own.post(f"{answer}/excerpt", span)).ok(201)
    assert (file["recorded_at"], file["camera"]) == (at(300), "front")
    data = loop_file(0, 4)
    tus = {"Tus-Resumable": "1.0.0", "Content-Type": "application/offset+octet-stream"}
    headers = tus | {"Upload-Offset": "0", "Upload-Length": str(len(data))}
    assert (await own.send("PATCH", f"/tus/{file['id']}", headers, data=data)).status == 204
    assert (await ended(api, clip))["error"]["code"] == "footage_lost"
    assert (await api.file(file["id"]))["error"]["code"] == "excerpt_mismatch"
