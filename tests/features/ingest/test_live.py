import asyncio
import base64
import random
from datetime import datetime

import pytest

from store.errors import StoreUnavailableError
from tests.support import boxes
from tests.support.api import segment, until, warnings_of
from tests.support.judge import ffmpeg
from tests.support.media import FRAGMENTED, clip, grays, packets, split, top_boxes
from tests.support.ways import Sending, by_live, camera, push, stream_is

INIT, BODIES = boxes.init(), boxes.seconds(6)


async def files_of(api, stream):
    """Oldest first, once each has settled."""
    listed = (await api.every("/files", stream=stream))[::-1]
    return [await api.settled(file["id"]) for file in listed]


async def test_a_push_makes_a_file_and_a_run_and_has_results_before_it_ends(api):
    pipeline = await api.new_pipeline({"frames": segment("sample_frames")})
    init, bodies = split(clip(audio=False))
    sending = await camera(api, "van%207", init, *bodies[:3], query=f"pipeline={pipeline}")
    status = await stream_is(api, "van 7", watermark_ms=3000, connected=True, error=None)
    await api.some_outputs(status["run_id"], "frames", 1)
    file = await api.file(status["file_id"])
    assert (file["filename"], file["stream"], file["status"]) == ("van 7", "van 7", "receiving")

    ended = status | {"connected": False, "watermark_ms": 6000}
    assert await sending.send(*bodies[3:], boxes.box(b"mfra")).end().answer() == (200, ended)
    assert (await api.succeeded(status["run_id"]))["external_id"] == "van 7"
    assert await api.content(file["id"]) == clip(audio=False) + boxes.box(b"mfra")
    assert (await api.file(file["id"]))["warnings"] == []


@pytest.mark.parametrize("padding_bytes", [0, 3 << 20])
async def test_a_sender_that_closes_first_loses_no_byte_to_a_slow_server(
    api, store, monkeypatch, padding_bytes
):
    has_left, write = asyncio.Event(), store.database.write

    async def late_write(*arguments):
        await has_left.wait()
        await asyncio.sleep(0.02)
        return await write(*arguments)

    monkeypatch.setattr(store.database, "write", late_write)
    data = INIT + b"".join(boxes.box(b"free", bytes(padding_bytes // 6)) + b for b in BODIES)
    sending = (await camera(api, "cam", data)).end()
    if padding_bytes:  # more than the buffers hold, so it cannot leave before the server reads
        has_left.set()
    await sending.hang_up()
    has_left.set()
    file_id = (await stream_is(api, "cam", watermark_ms=6000, connected=False))["file_id"]
    assert (await api.settled(file_id))["status"] == "ready"
    assert await api.content(file_id) == data


@pytest.mark.parametrize(("again_from", "lost"), [(0, []), (2, []), (3, []), (4, [3])])
async def test_a_reconnect_continues_the_file_and_drops_what_it_has(api, again_from, lost):
    await (await camera(api, "cam", INIT, *BODIES[:3], BODIES[3][:150])).hang_up()
    first = await stream_is(api, "cam", watermark_ms=3000, connected=False, error=None)
    assert (await api.file(first["file_id"]))["status"] == "receiving"
    second = (await push(api, "cam", INIT + b"".join(BODIES[again_from:]))).ok()
    assert second["file_id"] == first["file_id"]
    kept = [body for number, body in enumerate(BODIES) if number not in lost]
    assert await api.content(first["file_id"]) == INIT + b"".join(kept)
    assert warnings_of(await api.file(first["file_id"])) == ["tail_dropped"] * len(lost)


async def test_another_init_seals_the_file_and_starts_the_next(api):
    other = boxes.init(["vide"]) + boxes.fragment(boxes.run(boxes.VIDEO, 0))
    await (await camera(api, "cam", INIT, BODIES[0], BODIES[1][:50])).hang_up()
    await stream_is(api, "cam", watermark_ms=1000)
    await by_live(api, other + INIT + BODIES[0], size=101, stream="cam")
    files = await files_of(api, "cam")
    whole = INIT + BODIES[0]
    assert [await api.content(file["id"]) for file in files] == [whole, other, whole]
    assert [warnings_of(file) for file in files] == [["tail_dropped"], [], []]
    assert [file["previous_file_id"] for file in files] == [None, files[0]["id"], files[1]["id"]]


async def test_a_new_connection_takes_over_from_a_half_dead_one(api):
    old = await camera(api, "cam", INIT, BODIES[0])
    first = await stream_is(api, "cam", watermark_ms=1000)
    new = await camera(api, "cam", INIT, *BODIES[:2])
    status, refusal = await old.answer()
    assert (status, refusal["error"]) == (409, "stream_taken_over")
    old.send(BODIES[5])
    await stream_is(api, "cam", watermark_ms=2000, connected=True, file_id=first["file_id"])
    await new.end().answer()
    assert await api.content(first["file_id"]) == INIT + BODIES[0] + BODIES[1]


async def test_a_push_right_after_another_lets_that_one_finish(api, store, monkeypatch):
    put = store.put_body

    async def slow_put(*arguments):
        await asyncio.sleep(0.1)
        return await put(*arguments)

    monkeypatch.setattr(store, "put_body", slow_put)
    recordings = [INIT + b"".join(BODIES[:4]), INIT + b"".join(BODIES[4:])]
    await (await camera(api, "cam", recordings[0])).end().hang_up()
    await stream_is(api, "cam", error=None)
    (await push(api, "cam", recordings[1])).ok()
    assert [await api.content(file["id"]) for file in await files_of(api, "cam")] == recordings


async def test_a_broken_stream_is_sealed_after_ten_minutes(api, pass_time):
    await (await camera(api, "cam", INIT, BODIES[0], BODIES[1][:50])).hang_up()
    file_id = (await stream_is(api, "cam", watermark_ms=1000, connected=False))["file_id"]
    paused_id = (await push(api, "paused", INIT + BODIES[0], more="1")).ok()["file_id"]
    await pass_time(9)
    assert (await api.file(file_id))["status"] == "receiving"
    await pass_time(11)
    assert warnings_of(await api.settled(file_id)) == ["tail_dropped"]
    assert await api.content(file_id) == INIT + BODIES[0]
    assert (await api.file(paused_id))["status"] == "receiving"


async def test_a_request_of_many_that_breaks_can_be_sent_again(api):
    data = INIT + b"".join(BODIES)
    (await push(api, "cam", data[:1000], more="1")).ok()
    broken = await Sending.open(api, "PUT", "/ingest/cam?more=1", {"Content-Length": 2000})
    broken.writer.write(data[1000:2500])
    await stream_is(api, "cam", connected=True)
    await broken.hang_up()
    for piece in (data[1000:3000], b"", data[3000:]):
        (await push(api, "cam", piece, more="1")).ok()
    file_id = (await push(api, "cam", b"")).ok()["file_id"]
    assert (await api.settled(file_id))["warnings"] == []
    assert await api.content(file_id) == data


@pytest.mark.once_on_cluster
@pytest.mark.parametrize(
    "garbage",
    [
        b"\xde\xad\xbe\xef" * 100,
        b"Hello, this is no box.",
        bytes(64) + b"then more",
        BODIES[2].replace(b"tfhd\0\2\0\0\0\0\0\1", b"tfhd\0\2\0\0\0\0\0\7"),
        boxes.fragment(boxes.run(boxes.VIDEO, 2000, 4_000_000, 4_000_000)),
    ],
    ids=["noise", "text", "after zeros", "unknown track", "bad timing"],
)
async def test_garbage_ends_the_connection_with_a_reason_and_keeps_what_came_before(api, garbage):
    sending = await camera(api, "cam", INIT + BODIES[0] + BODIES[1] + garbage + BODIES[3])
    status, refusal = await sending.answer()
    stream = await api.read("/ingest/cam")
    assert status in (413, 422)
    assert stream["error"] == {"code": refusal["error"], "message": refusal["message"]}
    assert "offset" in refusal["message"]
    assert (stream["connected"], stream["watermark_ms"]) == (False, 2000)
    assert (await push(api, "cam", INIT + BODIES[2])).ok()["error"] is None
    assert await api.content(stream["file_id"]) == INIT + b"".join(BODIES[:3])


@pytest.mark.once_on_cluster
@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"Hello, this is no video." * 20, "invalid_mp4"),
        (boxes.init(["vide", "vide"]), "unsupported_tracks"),
        (BODIES[0], "init_required"),
    ],
    ids=["text", "two videos", "no init"],
)
async def test_what_cannot_begin_a_stream_makes_no_file_and_is_hung_up_on(api, data, code):
    sending = await camera(api, "cam", data)
    assert (await sending.answer())[1]["error"] == code
    assert await asyncio.wait_for(sending.reader.read(), 8) == b""
    assert (await api.read("/ingest/cam"))["error"]["code"] == code
    assert await api.every("/files") == []


async def test_a_sender_that_drips_loses_its_connection(api, monkeypatch):
    monkeypatch.setattr("api.http.body.BODY_IDLE_S", 0.6)
    sending = await camera(api, "cam", INIT, BODIES[0])
    answer = asyncio.create_task(sending.answer())
    for byte in BODIES[1]:
        sending.send(bytes([byte]))
        if (await asyncio.wait([answer], timeout=0.1))[0]:
            break
    assert answer.result()[0] == 408
    status = await api.read("/ingest/cam")
    assert (status["watermark_ms"], status["error"]["code"]) == (1000, "request_timeout")


async def test_a_short_outage_of_the_store_costs_a_camera_nothing(api, store, monkeypatch):
    write, count = store.database.write, 0

    async def unsure_write(function, *arguments):
        nonlocal count
        result = await write(function, *arguments)
        if function.__name__ == "commit" and (count := count + 1) % 2:
            raise StoreUnavailableError("The answer was lost.")
        return result

    monkeypatch.setattr(store.database, "write", unsure_write)
    (await push(api, "cam", INIT + b"".join(BODIES), roll_ms="4000")).ok()
    stored = [await api.content(file["id"]) for file in await files_of(api, "cam")]
    assert stored == [INIT + b"".join(BODIES[:4]), INIT + b"".join(BODIES[4:])]


async def test_a_key_is_a_bearer_or_a_password_and_is_judged_before_the_body(api):
    def basic(password):
        return {"Authorization": "Basic " + base64.b64encode(f"cam:{password}".encode()).decode()}

    expecting = {"Expect": "100-continue"}
    wrong = await Sending.open(api, "POST", "/ingest/cam", basic("wrong") | expecting)
    head = await wrong.reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 401")
    assert b"WWW-Authenticate: Basic" in head
    unknown = await Sending.open(api, "POST", "/ingest/cam?pipeline=none", expecting)
    assert (await unknown.answer())[1]["error"] == "pipeline_not_found"
    right = await Sending.open(api, "POST", "/ingest/cam", basic(api.key) | expecting)
    assert await right.answer() == (100, None)
    assert (await right.send(INIT, BODIES[0]).end().answer())[1]["watermark_ms"] == 1000
    assert (await api.get("/files", basic(api.key))).refusal == (401, "unauthorized")


ABSOLUTE = "frag_keyframe+empty_moov+skip_trailer"
PRODUCERS = {
    "plain": {},
    "B-frames": {"x264": "bframes=2", "movflags": "frag_keyframe+delay_moov+default_base_moof"},
    "absolute offsets": {"movflags": ABSOLUTE},
    "samples in the init": {"movflags": "frag_keyframe+skip_trailer"},
    "keyframes in mid-fragment": {"movflags": "empty_moov+skip_trailer", "chunk_ms": 700},
    "a moof for each track": {"movflags": FRAGMENTED + "+separate_moof"},
    "a moof for each frame": {"movflags": "frag_every_frame+empty_moov+default_base_moof"},
}


@pytest.mark.once_on_cluster
@pytest.mark.parametrize("producer", PRODUCERS)
async def test_a_stream_that_rolls_and_reconnects_has_each_sample_once(api, producer):
    data, dice = clip(11, **PRODUCERS[producer]), random.Random(producer)
    (init, bodies), pipeline = split(data), await api.new_pipeline({"a": {"type": "probe"}})
    query, whole_count = f"roll_ms=3000&pipeline={pipeline}", 0
    for share in (0.2, 0.35, 0.6, 0.8):
        again_from, whole_count = dice.randint(0, whole_count), int(share * len(bodies))
        cut = bodies[whole_count][: dice.randrange(1, 100)]
        sending = await camera(api, "cam", init, *bodies[again_from:whole_count], cut, query=query)
        await stream_is(api, "cam", connected=True)
        await sending.hang_up()
        await stream_is(api, "cam", connected=False)
    last = await camera(api, "cam", init, *bodies[whole_count - 1 :], query=query)
    assert (await last.end().answer())[0] == 200

    files = await files_of(api, "cam")
    contents = [await api.content(file["id"]) for file in files]
    for kind in ("video", "audio"):
        assert [p for each in contents for p in packets(each, kind)] == packets(data, kind)
    assert [len(grays(each)) for each in contents] == [30, 30, 30, len(grays(data)) - 90]
    assert [warnings_of(file) for file in files] == [[]] * 4
    assert [file["previous_file_id"] for file in files[1:]] == [file["id"] for file in files[:-1]]
    runs = await api.every("/pipeline-runs", external_id="cam")
    assert sorted(run["file_id"] for run in runs) == [file["id"] for file in files]


async def test_rolled_files_keep_their_labels_and_go_on_in_time(api):
    query = {"roll_ms": "2000", "recorded_at": "2026-03-01T14:03:00Z", "label": "route=A7"}
    (await push(api, "cam", INIT + b"".join(BODIES), **query)).ok()
    assert [(f["recorded_at"], f["labels"]) for f in await files_of(api, "cam")] == [
        (f"2026-03-01T14:03:0{second}.000Z", {"route": "A7"}) for second in (0, 2, 4)
    ]


async def test_a_push_is_dated_by_its_arrival_with_a_new_anchor_after_a_delay(api, store):
    now_ms, noon_ms = None, int(datetime.fromisoformat("2027-03-01T12:00:00Z").timestamp() * 1000)
    store.database.clock = lambda: now_ms or noon_ms
    for body, late_ms in zip([INIT + BODIES[0], *BODIES[1:4]], (0, 900, 7000, 7500), strict=True):
        now_ms = noon_ms + 1000 * (BODIES.index(body.removeprefix(INIT)) + 1) + late_ms
        file_id = (await push(api, "cam", body, more="1")).ok()["file_id"]
    file = await api.file(file_id)
    assert file["recorded_at"] == "2027-03-01T12:00:00.000Z"
    assert file["clock"][1:] == [{"media_ms": 2000, "at": "2027-03-01T12:00:09.000Z"}]


async def test_a_backlog_that_comes_at_once_is_filed_after_what_came_before_it(api, store):
    noon_ms = int(datetime.fromisoformat("2027-03-01T12:00:00Z").timestamp() * 1000)
    store.database.clock = lambda: noon_ms
    (await push(api, "cam", INIT + BODIES[0])).ok()
    (await push(api, "cam", INIT + b"".join(BODIES[1:]), roll_ms="3000")).ok()
    files = await files_of(api, "cam")
    assert [file["recorded_at"][11:] for file in files] == [
        f"11:59:59.00{number}Z" for number in range(3)
    ]
    assert [file["previous_file_id"] for file in files] == [None, files[0]["id"], files[1]["id"]]


async def test_another_container_is_kept_and_converted_when_it_breaks_off(api, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip())
    data = ffmpeg("-i", tmp_path / "a.mp4", "-c", "copy", "-f", "mpegts", "-")
    (await push(api, "cam", INIT + BODIES[0], more="1")).ok()
    brief = await camera(api, "cam", INIT)
    await stream_is(api, "cam", connected=True)  # two that connect at once have no order
    await brief.hang_up()
    await stream_is(api, "cam", connected=False)
    await (await camera(api, "cam", data)).hang_up()

    async def has_two():
        return len(await api.every("/files")) == 2

    await until(has_two)
    first, second = await files_of(api, "cam")
    assert await api.content(first["id"]) == INIT + BODIES[0]
    assert await api.content(second["id"]) == data
    assert second["duration_ms"] == pytest.approx(6000, abs=150)
    assert second["recorded_at"]


async def test_a_fragment_too_large_for_memory_is_stored_whole(api):
    moof = dict(top_boxes(BODIES[0]))[b"moof"]
    data = INIT + moof + boxes.box(b"mdat", random.Random(0).randbytes(20 << 20)) + BODIES[1]
    file_id = await by_live(api, data, size=len(data))
    assert await api.content(file_id) == data
