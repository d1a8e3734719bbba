import base64
import hashlib
import random

from store.custody.sweep import sweep_blobs
from store.errors import StoreUnavailableError
from tests.support import boxes
from tests.support.api import until, warnings_of
from tests.support.media import top_boxes
from tests.support.ways import (
    TUS,
    TUS_BODY,
    Sending,
    by_tus,
    tus_create,
    tus_file,
    tus_metadata,
    tus_offset,
    tus_patch,
)

INIT, BODIES = boxes.init(), boxes.seconds(4)
DATA = INIT + b"".join(BODIES)


def checksum(algorithm, data):
    digest = base64.b64encode(hashlib.new(algorithm, data).digest()).decode()
    return {"Upload-Checksum": f"{algorithm} {digest}"}


async def test_options_needs_no_key_and_lets_a_browser_in(api):
    asked = {"Origin": "https://app.example", "Access-Control-Request-Headers": "authorization"}
    reply = await api.using(None).send("OPTIONS", "/tus", asked)
    assert (reply.status, reply.headers["Tus-Version"]) == (204, "1.0.0")
    offered = set(reply.headers["Tus-Extension"].split(","))
    assert offered == {"creation", "creation-defer-length", "checksum", "termination", "expiration"}
    assert reply.headers["Access-Control-Allow-Headers"] == "authorization"
    refused = await api.using(None).send("POST", "/tus", TUS)
    assert (refused.status, refused.headers["Access-Control-Allow-Origin"]) == (401, "*")
    assert "Upload-Offset" in refused.headers["Access-Control-Expose-Headers"]


async def test_an_upload_from_creation_to_its_last_byte(api):
    pipeline = await api.new_pipeline({"a": {"type": "probe"}})
    facts = {"filename": "Fahrt ü.mp4", "pipeline": pipeline, "filetype": "video/mp4"}
    file_id, cut = await tus_file(api, len(DATA), **facts), len(INIT + BODIES[0]) + 50
    assert (await tus_patch(api, file_id, 0, DATA[:cut])).headers["Upload-Offset"] == str(cut)
    head = (await api.send("HEAD", f"/tus/{file_id}", TUS)).headers
    assert (head["Upload-Offset"], head["Upload-Length"]) == (str(cut), str(len(DATA)))
    assert (head["Upload-Metadata"], head["Cache-Control"]) == (tus_metadata(**facts), "no-store")
    assert head["Upload-Expires"].endswith("GMT")
    file = await api.file(file_id)
    assert (file["filename"], file["status"]) == ("Fahrt ü.mp4", "receiving")
    assert (file["watermark_ms"], await api.content(file_id)) == (1000, INIT + BODIES[0])

    overridden = TUS_BODY | {"Upload-Offset": str(cut), "X-HTTP-Method-Override": "PATCH"}
    assert (await api.send("POST", f"/tus/{file_id}", overridden, data=DATA[cut:])).status == 204
    (run,) = await api.every("/pipeline-runs", file_id=file_id)
    await api.succeeded(run["id"])
    assert (await tus_offset(api, file_id), await api.content(file_id)) == (len(DATA), DATA)


async def test_refusals_change_nothing(api):
    file_id = await tus_file(api, len(DATA))
    await tus_patch(api, file_id, 0, DATA[:10])
    rest = DATA[10:]
    replies = [
        await tus_patch(api, file_id, 10, rest, {"Tus-Resumable": "0.2.2"}),
        await tus_patch(api, file_id, 10, rest, {"Content-Type": "video/mp4"}),
        await tus_patch(api, file_id, 9, rest),
        await tus_patch(api, file_id, -1, rest),
        await tus_patch(api, file_id, 10, rest + b"!"),
        await tus_patch(api, file_id, 10, rest, {"Upload-Length": "5000"}),
        await tus_patch(api, file_id, 10, rest, {"Upload-Checksum": "crc7 AAAA"}),
        await tus_patch(api, file_id, 10, rest, checksum("sha1", b"other")),
        await api.put(f"/files/{file_id}/init", INIT),
        await api.send("POST", "/tus", TUS),
        await api.send("POST", "/tus", TUS | {"Upload-Defer-Length": "2"}),
        await api.send("POST", "/tus", TUS | {"Upload-Length": "1", "Upload-Metadata": "a !"}),
        await tus_create(api, (256 << 30) + 1),
        await tus_create(api, 1, pipeline="none"),
        await tus_create(api, 1, labels="a=b"),
    ]
    expected = [412, 415, 409, 400, 413, 400, 400, 460, 409, 400, 400, 400, 413, 404, 422]
    assert [reply.refusal[0] for reply in replies] == expected
    assert replies[0].headers["Tus-Version"] == replies[1].headers["Tus-Resumable"] == "1.0.0"
    assert (await tus_offset(api, file_id), len(await api.every("/files"))) == (10, 1)
    assert (await tus_patch(api, file_id, 10, rest, checksum("sha1", rest))).status == 204
    assert await api.content(file_id) == DATA


async def test_a_deferred_length_may_come_after_the_last_byte(api):
    file_id, data = await tus_file(api, None), DATA + boxes.box(b"mfra")
    await tus_patch(api, file_id, 0, data)
    assert (await api.send("HEAD", f"/tus/{file_id}", TUS)).headers["Upload-Defer-Length"] == "1"
    for _ in range(2):
        reply = await tus_patch(api, file_id, len(data), b"", {"Upload-Length": str(len(data))})
        assert reply.status == 204
    assert (await api.settled(file_id))["warnings"] == []
    assert await api.content(file_id) == data


async def test_an_upload_of_no_bytes_is_complete_and_fails(api):
    assert (await api.file(await tus_file(api, 0)))["error"]["code"] == "no_media"


async def test_a_request_that_breaks_or_stalls_keeps_every_byte_that_came(api):
    file_id = await tus_file(api, len(DATA))

    async def send_from(start, end):
        async def has_it():
            return await tus_offset(api, file_id) == end

        headers = TUS_BODY | {"Upload-Offset": start}
        sending = (await Sending.open(api, "PATCH", f"/tus/{file_id}", headers)).send(
            DATA[start:end]
        )
        if start == 0:
            await sending.hang_up()
        await until(has_it)
        return sending

    await send_from(0, 1111)
    stalled = await send_from(1111, 2222)
    assert (await tus_patch(api, file_id, 2222, DATA[2222:2300])).status == 204
    assert (await stalled.send(bytes(100)).end().answer())[1]["error"] == "offset_mismatch"
    await tus_patch(api, file_id, 2300, DATA[2300:])
    assert await api.content(file_id) == DATA


async def test_termination_removes_the_file(api, store):
    file_id = await tus_file(api, len(DATA))
    await tus_patch(api, file_id, 0, DATA[:1111])
    assert (await api.send("DELETE", f"/tus/{file_id}", TUS)).status == 204
    head = await api.send("HEAD", f"/tus/{file_id}", TUS)
    assert (head.status, head.headers.get("Upload-Offset")) == (404, None)
    assert (await api.file(file_id))["status"] == "deleted"
    assert [blob async for _, listed in store.blobs.by_file() for blob in listed] == []


async def test_passing_trouble_does_not_make_a_client_start_again(api, store, monkeypatch):
    async def fail(*_):
        raise StoreUnavailableError("The database is down.")

    file_id = await tus_file(api, len(DATA))
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(store.database, "read_inline", fail)
        assert (await api.send("HEAD", f"/tus/{file_id}", TUS)).status == 423


async def test_a_request_that_another_overtakes_is_told_the_offset(api):
    file_id, at = await tus_file(api, len(DATA)), len(INIT) + 20
    await tus_patch(api, file_id, 0, DATA[:at])
    headers = TUS_BODY | {"Upload-Offset": str(at), "Expect": "100-continue"}
    slow = await Sending.open(api, "PATCH", f"/tus/{file_id}", headers)
    assert await slow.answer() == (100, None)
    assert (await tus_patch(api, file_id, at, DATA[at:-1])).status == 204
    status, body = await slow.send(DATA[at:]).end().answer()
    assert (status, body["error"]) == (409, "offset_mismatch")
    await slow.hang_up()


async def test_damage_in_the_middle_keeps_the_fragments_before_it_and_every_byte(api):
    moof = dict(top_boxes(BODIES[2]))[b"moof"]
    outside = moof[: (at := moof.index(b"trun") + 12)] + b"\0\1\0\0" + BODIES[2][at + 4 :]
    data = INIT + BODIES[0] + BODIES[1] + outside + BODIES[3]
    file = await api.settled(await by_tus(api, data))
    assert (file["status"], file["duration_ms"]) == ("ready", 2000)
    assert f"at byte {len(INIT + BODIES[0] + BODIES[1])}" in file["warnings"][0]["message"]
    assert await api.content(file["id"]) == data


async def test_a_large_fragment_in_many_requests_leaves_no_part_behind(api, store):
    moof = dict(top_boxes(BODIES[0]))[b"moof"]
    data = INIT + moof + boxes.box(b"mdat", random.Random(0).randbytes(20 << 20)) + BODIES[1]
    file_id = await by_tus(api, data, size=9 << 20)
    assert await api.content(file_id) == data
    stored = [blob async for _, listed in store.blobs.by_file() for blob in listed]
    pieces = await api.every(f"/files/{file_id}/pieces", limit=1)
    assert len(stored) == len(pieces)
    for piece in pieces:
        its_bytes = data[piece["offset"] :][: piece["byte_size"]]
        assert piece["sha256"] == hashlib.sha256(its_bytes).hexdigest()
    assert sum(piece["byte_size"] for piece in pieces) == len(data)


async def test_uploads_idle_for_a_week_are_sealed_at_their_last_good_fragment(
    api, store, pass_time
):
    cut, empty = await tus_file(api, len(DATA)), await tus_file(api, len(DATA))
    await tus_patch(api, cut, 0, DATA[:-20])
    by_fragments, bare = await api.new_file(INIT), await api.new_file(INIT)
    await api.put_fragments(by_fragments, BODIES[:2])
    await pass_time(7 * 24 * 60 - 1)
    assert len(await api.every("/files", status="receiving")) == 4
    assert await sweep_blobs(store.database, store.blobs) == 0

    await pass_time(7 * 24 * 60 + 1)
    files = [await api.settled(each) for each in (cut, empty, by_fragments, bare)]
    assert [file["duration_ms"] for file in files] == [3000, None, 2000, None]
    assert [file["status"] for file in files] == ["ready", "failed", "ready", "failed"]
    assert warnings_of(files[0]) == ["tail_dropped", "upload_abandoned"]
    assert (await api.send("HEAD", f"/tus/{cut}", TUS)).status == 404
    assert (await tus_patch(api, cut, 0, b"more")).refusal == (410, "upload_gone")


async def test_a_part_of_a_parallel_upload_is_refused_and_makes_no_file(api):
    headers = TUS | {"Upload-Length": "100", "Upload-Concat": "partial"}
    assert "parallel" in (await api.send("POST", "/tus", headers)).json["message"]
    assert await api.every("/files") == []
