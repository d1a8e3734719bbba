import hashlib
import io

import pytest

from fragline import AsyncClient
from store.access.keys import create_key, revoke_key
from tests.support import boxes
from tests.support.processes import fragline
from tests.support.ways import (
    TUS,
    WAYS,
    by_tus,
    by_whole,
    camera,
    push,
    stream_is,
    tus_create,
    tus_file,
)

DATA = boxes.init() + b"".join(boxes.seconds(2))
PROBE = {"steps": {"a": {"type": "probe"}}}


@pytest.fixture
def device(api, store):
    async def device(name, streams=(), pipelines=()):
        made = await store.database.write(create_key, "default", name, "ingest", streams, pipelines)
        return api.using(made[1])

    return device


async def test_a_device_uploads_by_every_way_but_only_to_its_streams(api, device):
    van = await device("van 7", ["van-7-*"])
    for send in WAYS.values():
        assert (await van.settled(await send(van, DATA, stream="van-7-front")))["status"] == "ready"
    for reply in (
        await van.post("/files/fragmented", {"filename": "a", "stream": "van-8-front"}),
        await van.post("/files/fragmented", {"filename": "a"}),
        await van.post("/files", {"filename": "a", "type": "video", "byte_size": 1}),
        await tus_create(van, 1, stream="VAN-7-front"),
        await push(van, "van-8-front", DATA),
        await van.get("/ingest/van-8-front"),
    ):
        assert reply.refusal == (403, "forbidden")
    assert len(await api.every("/files")) == len(WAYS)


async def test_a_device_runs_only_its_pipelines_on_its_own_files(api, device):
    triage, costly = [
        (await api.post("/pipelines", {"name": name, "definition": PROBE})).ok(201)["id"]
        for name in ("triage", "costly")
    ]
    van, theirs = await device("van", pipelines=["triage"]), await by_tus(api, DATA)
    await api.start(PROBE["steps"], theirs)
    async with AsyncClient(van.key, van.url) as client:
        file = (await client.upload_fragmented(io.BytesIO(DATA))).file
        assert (await client.find_pipeline(triage))["id"] == triage
        run = await client.create_pipeline_run(
            (await client.find_pipeline("triage"))["id"], file["id"]
        )
        assert (await client.wait_for_pipeline_run(run["id"]))["status"] == "succeeded"
    assert [each["id"] for each in await van.every("/pipeline-runs")] == [run["id"]]
    assert len(await van.outputs(run["id"], "a")) == 1
    assert [
        reply.refusal
        for reply in (
            await van.post("/pipeline-runs", {"pipeline_id": triage, "file_id": theirs}),
            await van.post("/pipeline-runs", {"pipeline_id": costly, "file_id": file["id"]}),
            await tus_create(van, 1, pipeline="costly"),
            await push(van, "cam", DATA, pipeline=costly),
            await van.get("/pipelines"),
        )
    ] == [(404, "file_not_found"), *[(403, "forbidden")] * 4]


async def test_a_replacement_key_takes_over_the_files_of_its_name(api, store, device):
    lost, other, nameless = await device("van"), await device("car"), await device(None)
    creation = ("/files/fragmented", {"filename": "a"}, {"Idempotency-Key": "1"})
    file_id = (await lost.post(*creation)).ok(201)["id"]
    await store.database.write(revoke_key, lost.key)
    assert (await (await device("van")).post(*creation)).ok(200)["id"] == file_id
    assert (await other.post(*creation)).ok(201)["id"] != file_id
    unnamed_id = await nameless.new_file()
    assert (await (await device(None)).get(f"/files/{unnamed_id}")).status == 404


@pytest.mark.embedded_only
async def test_a_narrower_key_of_the_same_name_finds_no_other_streams_file_by_md5(device):
    md5, wide = hashlib.md5(DATA).hexdigest(), await device("van")
    file_id = await by_whole(wide, DATA, md5=md5, stream="cabin")
    assert (await wide.read(f"/files/md5/{md5}"))["id"] == file_id
    narrow = await device("van", ["road"])
    assert (await narrow.get(f"/files/md5/{md5}")).refusal == (404, "file_not_found")


async def test_a_narrower_key_of_the_same_name_lists_no_other_streams_run(api, device):
    wide, narrow = await device("van"), await device("van", ["road"])
    cabin, road = [
        await api.start(PROBE["steps"], await by_whole(wide, DATA, stream=stream))
        for stream in ("cabin", "road")
    ]
    assert [run["id"] for run in await wide.every("/pipeline-runs")] == [road, cabin]
    assert [run["id"] for run in await narrow.every("/pipeline-runs")] == [road]


async def test_a_device_never_continues_ends_or_sees_anothers_push(api, device):
    first, second = await device("one"), await device("two")
    sending = await camera(first, "cam", DATA)
    file_id = (await stream_is(first, "cam", watermark_ms=2000))["file_id"]
    assert (await second.read("/ingest/cam"))["file_id"] is None
    assert (await push(second, "cam", b"")).refusal == (403, "forbidden")
    assert (await sending.send(boxes.muxed(2000)).end().answer())[1]["watermark_ms"] == 3000
    assert (await push(second, "cam", DATA)).ok()["file_id"] != file_id


async def test_revoking_a_key_ends_its_push(api, store, device, monkeypatch):
    monkeypatch.setattr("api.http.request.KEY_CHECK_S", 0)
    sending = await camera(van := await device("van"), "cam", DATA)
    await stream_is(api, "cam", watermark_ms=2000)
    await store.database.write(revoke_key, van.key)
    assert (await sending.answer())[0] == 401
    assert (await api.read("/ingest/cam"))["connected"] is False


async def test_a_device_gives_up_an_open_upload_but_deletes_no_sealed_file(device):
    van = await device("van")
    unfinished, sealed = await tus_file(van, 100), await by_tus(van, DATA)
    assert (await van.send("DELETE", f"/tus/{unfinished}", TUS)).status == 204
    assert (await van.send("DELETE", f"/tus/{sealed}", TUS)).refusal == (403, "forbidden")


async def test_the_command_makes_a_limited_key(api):
    limits = ("--stream", "a*", "--stream", "b", "--pipeline", "triage")
    made = (await fragline("keys", "create", "--scope", "ingest", *limits, "--json")).json
    assert (made["streams"], made["pipelines"]) == (["a*", "b"], ["triage"])
    assert [(await push(api.using(made["key"]), each, DATA)).status for each in "bc"] == [200, 403]
    assert (await fragline("keys", "create", *limits)).status == 2
