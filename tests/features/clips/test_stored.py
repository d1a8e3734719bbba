"""Clips of footage that the server has."""

import io
from datetime import UTC, datetime

import av
import numpy as np
import pytest

from tests.features.clips.support import (
    RATE,
    REAR,
    START,
    STREAM,
    ask,
    at,
    ended,
    frames_of,
    loop_file,
    made,
    numbers,
    numbers_in,
    period,
    store,
    waiting,
)
from tests.features.telemetry.support import drive, fixes, novatek_block, with_blocks
from tests.support.numbered import number_on
from tests.support.processes import fragline
from tests.support.service import serving


async def test_a_clip_has_each_cameras_frames_across_files_and_is_an_ordinary_file(api):
    front = [await store(api, start_s) for start_s in (0, 4)]
    for start_s in (0, 4):
        await store(api, start_s, camera="rear", offset=REAR)
    pipeline = await api.new_pipeline({"a": {"type": "probe"}})
    clip = await made(api, 1.5, 6.25, pipeline_id=pipeline, hold="Claim 7")

    assert (clip["stream"], clip["from"], clip["to"]) == (STREAM, at(1.5), at(6.25))
    assert [(part["camera"], part["gaps"]) for part in clip["files"]] == [
        ("front", []),
        ("rear", []),
    ]
    sources = [
        {**period(1.5, 4), "file_id": front[0], "start_ms": 1500, "end_ms": 4000},
        {**period(4, 6.25), "file_id": front[1], "start_ms": 0, "end_ms": 2250},
    ]
    assert clip["files"][0]["sources"] == sources
    for part, offset in zip(clip["files"], (0, REAR), strict=True):
        file = await api.file(part["file_id"])
        assert numbers_in(await api.content(file["id"])) == numbers(1.5, 6.25, offset)
        assert (file["recorded_at"], file["camera"], file["stream"]) == (
            at(1.5),
            part["camera"],
            STREAM,
        )
        assert file["clip"] == {"id": clip["id"], "sources": part["sources"]}
        assert (file["hold"]["reason"], file["warnings"]) == ("Claim 7", [])
        assert abs(file["duration_ms"] - 4750) <= 64  # sound comes in whole frames
        await api.succeeded(part["run_id"])
    held = await api.every("/files", held="true")
    assert {file["id"] for file in held} == {part["file_id"] for part in clip["files"]}


async def test_only_the_edges_are_encoded_and_the_sound_stays_in_step(api):
    for start_s in (0, 4):
        await store(api, start_s)
    data = await api.content((await made(api, 0.5, 7.5))["files"][0]["file_id"])

    def slices(recording):
        with av.open(io.BytesIO(recording)) as container:
            return [bytes(packet)[-40:] for packet in container.demux(video=0) if packet.size]

    original = set(slices(loop_file(0, 4)) + slices(loop_file(4, 4)))
    assert [each in original for each in slices(data)] == [False] * 7 + [True] * (RATE * 6 + 8)
    with av.open(io.BytesIO(data)) as container:
        levels = [(f.time + 0.5, np.abs(f.to_ndarray()).max()) for f in container.decode(audio=0)]
    inside = [(time, level) for time, level in levels if 0.1 < time % 1 < 0.8 and 0.5 < time < 7.4]
    assert len(inside) > 60
    assert all((level > 0.1) == int(time) % 2 for time, level in inside)


@pytest.mark.once_on_cluster
@pytest.mark.parametrize(
    "second",
    [
        {"tuning": "bframes=2:b-adapt=0"},
        {"tuning": "bframes=3:b-adapt=0:open-gop=1"},
        {"codec": "libx265"},
        {"size": (640, 384), "sound": False},
        {"form": "fragmented"},
    ],
    ids=str,
)
async def test_sizes_and_codecs_may_change_between_files(api, second):
    await store(api, 0)
    await store(api, 4, **second)
    await store(api, 8)
    for span in ((2.2, 9.7), (4.3, 7.3)):
        (part,) = (await made(api, *span))["files"]
        shown = frames_of(await api.content(part["file_id"]))
        assert [number for _, number in shown] == numbers(*span)
        assert numbers_in(await api.content(part["file_id"])) == numbers(*span)
        assert np.allclose(np.diff([time for time, _ in shown]), 1 / RATE, atol=0.002)


async def test_a_picture_of_another_shape_is_set_between_bars(api):
    await store(api, 0, size=(640, 384))
    await store(api, 4, size=(192, 192))
    data = await api.content((await made(api, 3, 5))["files"][0]["file_id"])
    with av.open(io.BytesIO(data)) as container:
        last = [frame.to_ndarray(format="gray") for frame in container.decode(video=0)][-1]
    assert last.shape == (384, 640)
    assert last[:, :120].max() < 24 > last[:, -120:].max()
    assert number_on(last[:, 128:-128]) == numbers(3, 5)[-1]


async def test_an_overlap_shows_once_and_a_gap_keeps_its_length(api):
    for start_s in (2, 5, 12):
        await store(api, start_s)
    (part,) = (await made(api, 1, 18))["files"]
    gaps = [(1, 2), (9, 12), (16, 18)]
    assert part["gaps"] == [{**period(*each), "reason": "not_recorded"} for each in gaps]
    shown = frames_of(await api.content(part["file_id"]))
    assert [number for _, number in shown] == numbers(2, 9) + numbers(12, 16)
    assert all(abs(time + 1 - number / RATE) < 0.002 for time, number in shown)
    assert (await api.file(part["file_id"]))["duration_ms"] == 17_000


async def test_a_part_has_the_telemetry_of_its_span_alone(api):
    points = drive([30 + each for each in range(8)], start=START)
    for start_s in (0, 4):
        blocks = [novatek_block(point) for point in points[start_s : start_s + 4]]
        await store(api, start_s, data=with_blocks(loop_file(start_s, 4), blocks))
        await store(api, start_s, camera="rear")
    for part in (await made(api, 1.5, 5.5))["files"]:
        found = await fixes(api, {"id": part["file_id"]})
        assert [(fix["t_ms"], round(fix["speed_kph"])) for fix in found] == [
            (500, 32),
            (1500, 33),
            (2500, 34),
            (3500, 35),
        ]
        assert found[0]["at"] == at(2)


async def test_bad_requests_are_refused_with_their_cause(api):
    await store(api, 0)
    await store(api, 600)
    for reply, status, code, words in [
        (await ask(api, 3, 1), 422, "invalid_request", "'to' must be after 'from'"),
        (await ask(api, 0, 3601), 422, "invalid_request", "over an hour"),
        (await ask(api, 10**9, 10**9 + 1), 422, "invalid_request", "7 days from now"),
        (await ask(api, 0, 1, stream="van"), 404, "stream_not_found", "'van'"),
        (await ask(api, 0, 1, cameras=["roof"]), 404, "camera_not_found", "It has: front."),
        (await ask(api, 100, 120), 422, "no_footage", "Nothing was recorded"),
    ]:
        assert reply.refusal == (status, code)
        assert words in reply.json["message"]
    assert await api.every("/clips") == []


async def test_a_key_makes_one_clip_and_webhooks_follow_it(api):
    await store(api, 0)
    async with serving(lambda _: {}) as hook:
        await api.register("/webhooks", hook, topics=["clip.*"])
        key = {"Idempotency-Key": "incident-7"}
        clip = await ended(api, (await ask(api, 1, 2, key)).ok(201))
        assert (await ask(api, 1, 2, key)).ok(200) == clip
        assert (await ask(api, 1, 3, key)).refusal == (409, "idempotency_conflict")
        heard = {each["topic"]: each["data"] for each in await hook.has_heard(2)}
    assert heard.keys() == {"clip.created", "clip.ready"}
    assert heard["clip.ready"]["files"] == clip["files"]
    assert await api.every("/clips", stream=STREAM, status="ready") == [clip]
    assert (await api.post(f"/clips/{clip['id']}/cancel")).refusal == (409, "clip_not_cancellable")


async def test_a_span_in_the_future_waits_for_its_footage(api):
    await store(api, 0)
    soon_s = round((datetime.now(UTC) - START).total_seconds()) + 600
    clip, other = [(await ask(api, soon_s + 1, soon_s + 2)).ok(201) for _ in range(2)]
    await waiting(api, clip, "future")
    assert (await api.post(f"/clips/{other['id']}/cancel")).ok()["status"] == "cancelled"
    await store(api, soon_s, data=loop_file(0, 4))
    (part,) = (await ended(api, clip))["files"]
    assert numbers_in(await api.content(part["file_id"])) == numbers(1, 2)


async def test_deleting_a_source_deletes_its_clips_unless_one_is_held(api):
    first, second = [await store(api, start_s) for start_s in (0, 4)]
    across, later = await made(api, 3, 5, hold="Claim 7"), await made(api, 5, 6)
    part_id = across["files"][0]["file_id"]
    assert (await api.post(f"/files/{first}/delete")).refusal == (409, "file_held")
    (await api.send("DELETE", f"/files/{part_id}/hold")).ok()
    (await api.post(f"/files/{first}/delete")).ok()
    assert (await api.file(part_id))["status"] == "deleted"
    assert (await api.read(f"/clips/{across['id']}"))["files"][0]["file_deleted"]
    for kept in (second, later["files"][0]["file_id"]):
        assert (await api.file(kept))["status"] == "ready"
    (part,) = (await made(api, 3, 5))["files"]
    assert part["gaps"] == [{**period(3, 4), "reason": "deleted"}]


async def test_the_command_makes_watches_and_saves_a_clip(api, tmp_path):
    await store(api, 0)
    await store(api, 0, camera="rear", offset=REAR)
    variables = {"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key, "TZ": "Europe/Berlin"}

    async def command(*arguments):
        return await fragline(*arguments, env=variables)

    when = ("--stream", STREAM, "--at", "2026-03-01 15:03:02", "--around", "1s")
    clip = (
        await command(
            "clips",
            "create",
            *when,
            "--camera",
            "rear",
            "--hold",
            "Claim 7",
            "--out",
            tmp_path / "out",
            "--json",
        )
    ).json
    (saved,) = (tmp_path / "out").iterdir()
    assert saved.name == "truck-1182_20260301T140301Z_rear.mp4"
    assert numbers_in(saved.read_bytes()) == numbers(1, 3, REAR)
    assert clip["id"] in (await command("clips", "list", "--stream", STREAM)).out
    assert clip["files"][0]["file_id"] in (await command("clips", "get", clip["id"])).out
    assert len((await command("files", "list", "--held", "--json")).json["data"]) == 1
    coverage = await command("streams", "coverage", STREAM, "--from", "2026-03-01")
    assert coverage.out.splitlines()[1].split() == ["front", at(0), at(4), "on", "server"]
    assert (await command("streams", "list", "--silent-for", "24h", "--json")).json["data"] == []
    assert (await command("clips", "create", *when[:4], "--around", "20")).status == 2
