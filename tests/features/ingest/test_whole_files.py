import asyncio
import hashlib
import json
import random
import re
import uuid

import pytest

from api.server.settings import ALL_ROLES, Role
from stepruntime.convert.conversion import converter
from store.errors import StoreUnavailableError
from store.files import conversions
from tests.features.recordings.support import made
from tests.support.api import running, until, warnings_of
from tests.support.media import clip, packets
from tests.support.ways import by_whole, whole_chunk, whole_file

ORDINARY = clip(movflags="")
SIZE = len(ORDINARY)


async def test_a_file_goes_from_created_to_ready_and_stays_as_it_was_sent(api):
    md5 = hashlib.md5(ORDINARY).hexdigest()
    assert (await api.get(f"/files/md5/{md5}")).refusal == (404, "file_not_found")
    file_id = await whole_file(api, SIZE, md5=str(uuid.UUID(md5)), mime_type="video/mp4")
    run_id = await api.start({"frames": {"type": "sample_frames"}}, file_id)
    path = f"/files/{file_id}/upload"
    assert (await api.get(path)).ok(202)["next_byte"] == 0
    assert [file["id"] for file in await api.every("/files", status="created")] == [file_id]
    progress = asyncio.create_task(api.download(f"/files/{file_id}/progress"))

    for _ in range(2):
        file = (await whole_chunk(api, file_id, 0, ORDINARY[:5000], SIZE)).ok(202)
        assert (file["status"], file["next_byte"], file["byte_size"]) == ("uploading", 5000, SIZE)
    assert await api.every("/files", status="receiving") == []
    standard = {
        "Content-Range": f"bytes 4000-{SIZE - 1}/{SIZE}",
        "Content-Type": "application/json",
    }
    for _ in range(2):
        (await api.send("POST", path, standard, data=ORDINARY[4000:])).ok(201)
    await api.succeeded(run_id)
    assert (await api.read(path))["status"] == "ready"
    assert (await api.read(f"/files/md5/{md5.upper()}"))["id"] == file_id
    assert await api.content(file_id) == ORDINARY
    assert (await api.get(f"/files/{file_id}/content", {"Range": "bytes=4990-5009"})).body == (
        ORDINARY[4990:5010]
    )
    assert packets(await api.download(f"/files/{file_id}/tracks/1"), "video") == packets(
        ORDINARY, "video"
    )
    *steps, last = re.findall(r"event: (\w+)\ndata: (.*)\n\n", (await progress).decode())
    shares = [json.loads(data)["progress"] for _, data in steps]
    assert (shares == sorted(shares), shares[-1], last[0]) == (True, 1, "complete")


@pytest.mark.parametrize("data", [ORDINARY, clip()], ids=["ordinary", "fragmented"])
async def test_copies_of_a_chunk_may_be_in_flight_together(api, data):
    file_id = await whole_file(api, len(data))
    for at, piece, status in ((0, data[:9000], 202), (9000, data[9000:], 201)):
        copies = (whole_chunk(api, file_id, at, piece, len(data)) for _ in range(4))
        assert [reply.status for reply in await asyncio.gather(*copies)] == [status] * 4
    assert await api.content(file_id) == data


async def test_a_chunk_that_does_not_fit_is_refused_and_changes_nothing(api):
    file_id = await whole_file(api, SIZE)
    await whole_chunk(api, file_id, 0, ORDINARY[:100], SIZE)

    async def with_range(text):
        return await api.send(
            "POST", f"/files/{file_id}/upload", {"Content-Range": text}, data=b"a"
        )

    bad_ranges = ("", "bytes=100-/5", f"bytes=100-101/{SIZE}", "bytes=100-100/101", "bytes=9-8/*")
    for text in bad_ranges:
        assert (await with_range(text)).issues == [("Content-Range", "invalid_value")]
    assert (await with_range(f"bytes=101-101/{SIZE}")).refusal == (409, "offset_mismatch")
    other = await whole_chunk(api, file_id, 50, b"?" * 100, SIZE)
    assert other.refusal == (409, "fragment_conflict")
    assert (await api.file(file_id))["next_byte"] == 100
    fields = {"filename": "a", "type": "image", "byte_size": 0, "md5": "abc"}
    assert [path for path, _ in (await api.post("/files", fields)).issues] == [
        *("byte_size", "md5", "type")
    ]


@pytest.mark.parametrize("data", [ORDINARY, clip()], ids=["ordinary", "fragmented"])
async def test_a_wrong_md5_fails_the_file(api, data):
    right, wrong = [await by_whole(api, data, md5=hashlib.md5(d).hexdigest()) for d in (data, b"")]
    assert (await api.settled(right))["status"] == "ready"
    assert (await api.settled(wrong))["error"]["code"] == "digest_mismatch"


@pytest.mark.once_on_cluster
@pytest.mark.parametrize(
    "data",
    [b"time,speed\n1,2\n" * 99, random.Random(0).randbytes(50_000), ORDINARY[:9000]],
    ids=["text", "noise", "no moov"],
)
async def test_what_is_no_media_fails_with_its_runs_and_is_kept(api, data):
    file_id = await whole_file(api, len(data))
    run_id = await api.start({"a": {"type": "probe"}}, file_id)
    (await whole_chunk(api, file_id, 0, data, len(data))).ok(201)
    assert (await api.ended(run_id))["error"]["code"] == "file_failed"
    assert (await api.file(file_id))["error"]["code"] == "unreadable_media"
    assert b"event: error" in await api.download(f"/files/{file_id}/progress")
    assert await api.content(file_id) == data


class TestWithNoWorkerAtFirst:
    @pytest.fixture
    def roles(self):
        return ALL_ROLES - {Role.WORKER}

    async def test_a_conversion_that_stops_halfway_is_finished_by_the_next(
        self, api, store, settings, monkeypatch
    ):
        monkeypatch.setattr("stepruntime.worker.claimer.PAUSE_AFTER_OUTAGE_MS", 0)
        file_id, put, puts = (
            await by_whole(api, data := made("mkv", "-c:v libx264 -c:a aac")),
            store.put_body,
            [],
        )
        assert [file["id"] for file in await api.every("/files", status="processing")] == [file_id]
        await store.database.write(conversions.claim, 100)  # by a worker that then dies

        async def unsteady_put(*arguments):
            puts.append(await put(*arguments))
            if len(puts) in (2, 4, 6):
                raise StoreUnavailableError("The disk is full.")
            return puts[-1]

        monkeypatch.setattr(store, "put_body", unsteady_put)
        async with running(converter(store, settings.data, 1, 15_000).run()):
            file = await api.settled(file_id)
        assert (file["status"], warnings_of(file), len(puts)) == ("ready", [], 8)
        assert packets(await api.download(f"/files/{file_id}/tracks/1"), "video") == packets(
            data, "video"
        )

    async def test_a_converter_that_stops_hands_its_file_back_at_no_cost(
        self, api, store, settings, monkeypatch
    ):
        file_id, has_begun = await by_whole(api, ORDINARY), asyncio.Event()

        async def endless_put(*_):
            has_begun.set()
            await asyncio.Future()

        monkeypatch.setattr(store, "put_body", endless_put)
        async with running(converter(store, settings.data, 1, 3_600_000).run()):
            await has_begun.wait()
        claimed = await store.database.write(conversions.claim, 100)
        assert (claimed.id, claimed.conversion_attempt) == (file_id, 1)

    async def test_a_file_fails_only_once_nine_workers_have_died_on_it(self, api, store):
        file_id, claims = await by_whole(api, ORDINARY), []

        async def kill_another():
            claims.append(await store.database.write(conversions.claim, 1))
            return (await api.file(file_id))["error"]

        assert (await until(kill_another))["code"] == "decoder_killed"
        assert len(list(filter(None, claims))) == 9
