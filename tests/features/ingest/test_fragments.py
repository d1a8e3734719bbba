import asyncio
import hashlib

import pytest

from api.server import engine
from api.server.settings import ALL_ROLES, Role
from store.access.keys import create_key, revoke_key
from tests.support import boxes
from tests.support.api import Api, digest_header, until
from tests.support.media import ground_truth, real, real_names, split, top_boxes

INIT, BODIES = boxes.init(), boxes.seconds(4)


@pytest.fixture
def roles():
    return ALL_ROLES - {Role.WORKER}


async def blob_count(store):
    return sum([len(listed) async for _, listed in store.blobs.by_file()])


@pytest.mark.parametrize("name", real_names("frag-*"))
@pytest.mark.embedded_only
async def test_real_fragments_are_accepted_with_their_samples_and_length(api, name):
    data, tracks = real(name).read_bytes(), ground_truth(name)["tracks"]
    file_id = await api.upload(data)
    file, index = await api.read(f"/files/{file_id}"), await api.read(f"/files/{file_id}/index")
    for truth in (track["from_boxes"] for track in tracks):
        ours = index[str(truth["track_id"])]
        assert (ours["timescale"], ours["sample_count"]) == (truth["timescale"], truth["samples"])
        assert ours["duration"] == truth["end_dts"] - truth["first_dts"]
    media = [track for track in tracks if track["type"] in ("video", "audio")]
    length_ms = max(t["end_ms"] for t in media) - min(t["start_ms"] for t in media)
    # ffprobe guesses the last packet's duration, which is at most a frame.
    assert file["duration_ms"] == pytest.approx(length_ms, abs=25)
    assert file["warnings"] == []
    assert await api.download(f"/files/{file_id}/content") == data


@pytest.mark.parametrize("name", real_names("refuse-*"))
async def test_real_files_that_cannot_be_used_are_refused(api, name):
    code = "encrypted_media" if "encrypted" in name else "unsupported_tracks"
    reply = await api.put(f"/files/{await api.new_file()}/init", split(real(name).read_bytes())[0])
    assert reply.refusal == (422, code)


async def test_an_upload_from_start_to_seal(api):
    file_id = await api.new_file()
    assert (await api.put_fragment(file_id, 0, BODIES[0])).refusal == (409, "init_required")
    (await api.put(f"/files/{file_id}/init", INIT)).ok()
    bodies = [*BODIES, boxes.box(b"mfra")]
    receipts = [(await api.put_fragment(file_id, n, body)).ok() for n, body in enumerate(bodies)]
    assert receipts[0] == {"next_fragment": 1, "watermark_ms": 1000}
    assert receipts[4] == {"next_fragment": 5, "watermark_ms": 4000}
    page = await api.read(f"/files/{file_id}/fragments", limit=1)
    assert (page["init_sha256"], page["next_fragment"]) == (hashlib.sha256(INIT).hexdigest(), 5)
    assert await api.every(f"/files/{file_id}/fragments", limit=2) == [
        {"index": n, "byte_size": len(body), "sha256": hashlib.sha256(body).hexdigest()}
        for n, body in enumerate(bodies)
    ]
    for count, code in ((6, "fragments_missing"), (4, "fragment_count_mismatch")):
        reply = await api.post(f"/files/{file_id}/seal", {"fragment_count": count})
        assert reply.refusal == (409, code)
    sealed = await api.seal(file_id, 5)
    assert (sealed["status"], sealed["duration_ms"]) == ("processing", 4000)
    await until(lambda: api.every("/files", status="ready"))
    assert await api.seal(file_id, 5) == sealed | {"status": "ready"}
    assert (await api.put_fragment(file_id, 1, BODIES[1])).ok()["next_fragment"] == 5
    assert (await api.put_fragment(file_id, 5, boxes.muxed(4000))).refusal == (409, "file_sealed")


async def test_a_refusal_changes_nothing_and_the_upload_goes_on(api, store):
    file_id = await api.new_file(INIT)
    await api.put_fragments(file_id, BODIES[:1])
    before, path = await api.read(f"/files/{file_id}"), f"/files/{file_id}/fragments/1"
    misplaced = boxes.fragment(boxes.run(boxes.VIDEO, 1000), base=0)
    refusals = [
        await api.send("PUT", path, data=BODIES[1]),
        await api.send("PUT", path, {"Content-Digest": "md5=:abc:"}, data=BODIES[1]),
        await api.send("PUT", path, digest_header(b"other"), data=BODIES[1][:-1]),
        await api.put(path, BODIES[1][:-1]),
        await api.put(path, misplaced),
        await api.put_fragment(file_id, 0, BODIES[1]),
        await api.put(f"/files/{file_id}/init", boxes.init(["vide"])),
        await api.put_fragment(file_id, 66, BODIES[1]),
        await api.put_fragment(file_id, -1, BODIES[1]),
    ]
    assert [reply.refusal for reply in refusals] == [
        (400, "digest_required"),
        (400, "digest_required"),
        (422, "digest_mismatch"),
        (422, "invalid_mp4"),
        (422, "invalid_mp4"),
        (409, "fragment_conflict"),
        (409, "fragment_conflict"),
        (409, "too_far_ahead"),
        (422, "invalid_request"),
    ]
    assert f"'mdat' at offset {BODIES[1].index(b'mdat') - 4}" in refusals[3].json["message"]
    assert await api.read(f"/files/{file_id}") == before
    assert await blob_count(store) == 2
    assert (await api.put(path, BODIES[1])).ok()["next_fragment"] == 2


async def test_fragments_ahead_are_held_until_the_gap_closes(api):
    file_id = await api.new_file(INIT)
    for index in (2, 1, 2):
        assert (await api.put_fragment(file_id, index, BODIES[index])).ok(202)["next_fragment"] == 0
    (await api.put_fragment(file_id, 64, BODIES[3])).ok(202)
    assert await api.every(f"/files/{file_id}/fragments") == []
    receipt = (await api.put_fragment(file_id, 0, BODIES[0])).ok()
    assert receipt == {"next_fragment": 3, "watermark_ms": 3000}
    assert [w["code"] for w in (await api.seal(file_id, 3))["warnings"]] == ["fragment_dropped"]


async def test_a_held_fragment_with_wrong_absolute_offsets_is_dropped_in_its_turn(api):
    def second(base):
        return boxes.fragment(boxes.run(boxes.VIDEO, 1000), base=base)

    file_id = await api.new_file(INIT)
    (await api.put_fragment(file_id, 1, second(base=7))).ok(202)
    assert (await api.put_fragment(file_id, 0, BODIES[0])).ok()["next_fragment"] == 1
    (warning,) = (await api.read(f"/files/{file_id}"))["warnings"]
    assert "'trun' at offset" in warning["message"]
    right = second(base=len(INIT + BODIES[0]))
    assert (await api.put_fragment(file_id, 1, right)).ok()["next_fragment"] == 2


async def test_of_requests_that_race_for_an_index_one_body_is_kept(api, store):
    file_id = await api.new_file(INIT)
    rivals = [boxes.muxed(0, 1000), boxes.muxed(0, 2000)] * 4
    replies = await asyncio.gather(*(api.put_fragment(file_id, 0, body) for body in rivals))
    assert sorted(reply.status for reply in replies) == [200] * 4 + [409] * 4
    (winner,) = {body for body, reply in zip(rivals, replies, strict=True) if reply.status == 200}
    assert await api.download(f"/files/{file_id}/content") == INIT + winner
    assert await blob_count(store) == 2


async def test_a_body_too_large_for_memory_is_stored_whole(api):
    moof = dict(top_boxes(BODIES[0]))[b"moof"]
    body = moof + boxes.box(b"mdat", hashlib.shake_128().digest(20 << 20))

    async def chunks():
        for at in range(0, len(body), 1 << 20):
            yield body[at : at + (1 << 20)]

    file_id = await api.new_file(INIT)
    path = f"/files/{file_id}/fragments/0"
    (await api.send("PUT", path, digest_header(body), data=chunks())).ok()
    assert await api.download(f"/files/{file_id}/content") == INIT + body


async def raw_put(api, path, length, sent):
    reader, writer = await asyncio.open_connection(*api.url.removeprefix("http://").split(":"))
    digest = digest_header(BODIES[0])["Content-Digest"]
    head = f"PUT /api/v1{path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {api.key}\r\n"
    writer.write(
        f"{head}Content-Digest: {digest}\r\nContent-Length: {length}\r\n\r\n".encode() + sent
    )
    await writer.drain()
    return reader, writer


async def test_a_body_past_the_limit_is_refused_before_it_is_sent(api):
    path = f"/files/{await api.new_file(INIT)}/fragments/0"
    reader, writer = await raw_put(api, path, (256 << 20) + 1, b"")
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_a_sender_that_breaks_off_or_goes_silent_stores_nothing(api, monkeypatch):
    monkeypatch.setattr("api.http.body.BODY_IDLE_S", 0.2)
    file_id = await api.new_file(INIT)
    path = f"/files/{file_id}/fragments/0"
    _, broken = await raw_put(api, path, len(BODIES[0]), BODIES[0][:100])
    broken.close()
    reader, silent = await raw_put(api, path, len(BODIES[0]), BODIES[0][:100])
    assert b" 408 " in await reader.readline()
    silent.close()
    assert (await api.read(f"/files/{file_id}"))["fragment_count"] == 0


async def test_creating_a_file_honours_the_idempotency_key(api):
    async def create(filename):
        return await api.post("/files/fragmented", {"filename": filename}, {"Idempotency-Key": "k"})

    replies = await asyncio.gather(*(create("a.mp4") for _ in range(4)))
    assert sorted(reply.status for reply in replies) == [200, 200, 200, 201]
    assert len({reply.json["id"] for reply in replies}) == 1
    assert (await create("b.mp4")).refusal == (409, "idempotency_conflict")


async def test_a_file_sealed_with_no_samples_fails_and_so_do_its_runs(api):
    file_id = await api.new_file(INIT)
    run_id = await api.start({"a": {"type": "join"}}, file_id)
    assert (await api.seal(file_id, 0))["error"]["code"] == "no_media"
    assert (await api.ended(run_id))["error"]["code"] == "file_failed"
    assert (await api.post(f"/pipeline-runs/{run_id}/retry")).refusal == (409, "file_failed")


async def test_a_fragment_that_names_its_offset_is_stored_nowhere_else(api):
    async def put(number, offset):
        headers = digest_header(BODIES[number]) | {"Upload-Offset": str(offset)}
        path = f"/files/{file_id}/fragments/{number}"
        return await api.send("PUT", path, headers, data=BODIES[number])

    file_id = await api.new_file(INIT)
    assert (await put(0, len(INIT) + 1)).refusal == (409, "fragment_conflict")
    (await put(1, len(INIT + BODIES[0]) + 1)).ok(202)
    assert (await put(0, len(INIT))).ok()["next_fragment"] == 1
    assert (await put(1, len(INIT + BODIES[0]))).ok()["next_fragment"] == 2


async def test_a_fragment_that_overtakes_another_at_the_disk_is_not_held(api, store, monkeypatch):
    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(2)
    append, is_writing, is_overtaken = store.blobs.append, asyncio.Event(), asyncio.Event()

    async def first_is_slow(*asked):
        if not is_writing.is_set():
            is_writing.set()
            await is_overtaken.wait()
        extent = await append(*asked)
        is_overtaken.set()
        return extent

    monkeypatch.setattr(store.blobs, "append", first_is_slow)
    first = asyncio.create_task(api.put_fragment(file_id, 0, bodies[0]))
    await is_writing.wait()
    assert (await api.put_fragment(file_id, 1, bodies[1])).ok(200)["next_fragment"] == 2
    (await first).ok(200)


async def test_two_receivers_take_turns_with_one_file(api, store, settings):
    file_id, bodies = await api.new_file(boxes.init()), boxes.seconds(6)
    services = engine.make_services(store, settings, {Role.INGEST})
    async with engine.listening(services, "127.0.0.1", 0) as url:
        other = Api(api.session, url, api.key)
        for to, number in ((api, 0), (other, 1), (api, 1), (api, 2), (other, 3), (api, 4)):
            receipt = (await to.put_fragment(file_id, number, bodies[number])).ok(200)
            assert receipt == {"next_fragment": number + 1, "watermark_ms": number * 1000 + 1000}
        assert (await other.put_fragment(file_id, 4, bodies[5])).refusal[1] == "fragment_conflict"
        await other.seal(file_id, 5)
    assert (await api.put_fragment(file_id, 5, bodies[5])).refusal == (409, "file_sealed")
    assert await api.content(file_id) == boxes.init() + b"".join(bodies[:5])


async def test_the_key_of_the_fragment_before_lets_in_nobody_else_and_ends_when_revoked(api, store):
    row, key = await store.database.write(create_key, "default", "cam", "ingest")
    _, stranger = await store.database.write(create_key, "default", "other", "ingest")
    device, bodies = api.using(key), boxes.seconds(3)
    await device.put_fragments(file_id := await device.new_file(boxes.init()), bodies[:2])
    for wrong, status in ((stranger, 404), (key[:-1] + "x", 401), (None, 401)):
        assert (await api.using(wrong).put_fragment(file_id, 2, bodies[2])).status == status
    await store.database.write(revoke_key, row.id)
    assert (await device.put_fragment(file_id, 2, bodies[2])).refusal == (401, "unauthorized")
    assert (await api.file(file_id))["fragment_count"] == 2


async def test_cameras_share_commits_and_a_refusal_is_of_one_alone(api):
    file_ids, (body,) = [await api.new_file(boxes.init()) for _ in range(12)], boxes.seconds(1)

    def put(file_id, offset):
        headers = digest_header(body) | {"Upload-Offset": str(offset)}
        return api.send("PUT", f"/files/{file_id}/fragments/0", headers, data=body)

    offsets = [len(boxes.init()) + (number == 5) for number in range(12)]
    replies = await asyncio.gather(*map(put, file_ids, offsets))
    assert [reply.status for reply in replies] == [200] * 5 + [409] + [200] * 6
    assert [(await api.file(each))["fragment_count"] for each in file_ids] == [1] * 5 + [0] + [
        1
    ] * 6
