"""Each limit, just under and just over. The clock stands still until a test moves it."""

import asyncio
import io
from functools import partial
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select

from api.http import rate_limits
from api.http.rate_limits import BURST_S, FRESH_MS, Bucket
from api.server.settings import load_settings
from fragline import AsyncClient
from fragline.client import transport
from store.access.keys import create_key
from store.database.schema import files
from store.errors import SetupError
from store.files import quotas
from store.files.new_files import NewFile, create_file
from store.monitoring.metrics import REGISTRY
from tests.features.api.stock import FROM_OUR_PAGE
from tests.support import boxes
from tests.support.api import digest_header, until
from tests.support.processes import fragline
from tests.support.ways import (
    TUS,
    TUS_BODY,
    Sending,
    camera,
    push,
    stream_is,
    tus_create,
    tus_file,
    tus_offset,
    tus_patch,
    whole_chunk,
    whole_file,
)

INIT, FIRST, SECOND, THIRD = boxes.init(), *boxes.seconds(3)
RECORDING = INIT + FIRST + SECOND
FULL, TOO_MANY = (429, "storage_limit_reached"), (429, "too_many_uploads")
TOO_FAST = (429, "rate_limited")
ASKING_FIRST = {"Expect": "100-continue"}


def limited(*cases):
    return pytest.mark.parametrize("limit", cases, ids=str)


def for_both(name, value):
    return limited({f"org_{name}": value}, {f"key_{name}": value})


@pytest.fixture
def limit():
    return {}


@pytest.fixture
def settings(environment, limit):
    return load_settings(**limit)


@pytest.fixture
def roles():
    return {"api", "ingest"}


@pytest.fixture(autouse=True)
def later(store):
    """Moves the clock: by default, far enough for the stored bytes to be read again."""
    now_ms = store.database.clock()
    store.database.clock = lambda: now_ms

    def later(ms=FRESH_MS):
        nonlocal now_ms
        now_ms += ms

    return later


@pytest.fixture
async def colleague(api, store):
    return api.using((await store.database.write(create_key, "default", "colleague"))[1])


async def used(api, what="stored_bytes", **query):
    found = await api.read("/usage", **query)
    return found["organization"][what], found["key"][what]


async def create(api, key="a"):
    return await api.post("/files/fragmented", {"filename": "a"}, {"Idempotency-Key": key})


async def answer_to_head(api, method, path, headers):
    """No body is sent, and none may be asked for."""
    sending = await Sending.open(api, method, path, headers | ASKING_FIRST)
    status, body = await sending.answer()
    await sending.hang_up()
    return status, body and body["error"]


# Open uploads


@for_both("open_uploads", 4)
async def test_no_way_in_opens_an_upload_beyond_the_limit(api, colleague, stranger, limit):
    first_id = (await create(api)).ok(201)["id"]
    await tus_file(api, 10)
    whole_id = await whole_file(api, 10)
    (await push(api, "van", INIT + FIRST, more=1)).ok()
    assert await used(api, "open_uploads") == (4, 4)

    whole = {"filename": "a", "type": "video", "byte_size": 1}
    for reply in (
        await create(api, "b"),
        await tus_create(api, 1),
        await api.post("/files", whole),
    ):
        assert (reply.refusal, reply.headers["Retry-After"]) == (TOO_MANY, "30")
    assert await answer_to_head(api, "PUT", "/ingest/truck", {}) == TOO_MANY
    assert (await api.read("/ingest/truck"))["error"]["code"] == "too_many_uploads"
    assert (await create(colleague, "c")).status == (429 if "org_open_uploads" in limit else 201)
    (await create(stranger)).ok(201)

    assert (await create(api)).ok(200)["id"] == first_id
    (await push(api, "van", SECOND)).ok()
    (await create(api, "b")).ok(201)
    (await api.post(f"/files/{whole_id}/delete")).ok()
    (await create(api, "d")).ok(201)
    assert (await create(api, "e")).refusal == TOO_MANY


@limited({"org_open_uploads": 3})
async def test_of_requests_that_come_at_once_only_so_many_open_an_upload(api):
    replies = await asyncio.gather(*(create(api, str(number)) for number in range(12)))
    assert sorted(reply.status for reply in replies) == [201] * 3 + [429] * 9


@pytest.mark.embedded_only
@limited({"key_open_uploads": 1})
async def test_a_stream_at_the_limit_still_rolls_to_its_next_file(api):
    (await push(api, "van", RECORDING + THIRD, roll_ms=1000)).ok()
    assert len(await api.every("/files")) == 3


@pytest.mark.embedded_only
async def test_a_repeat_by_another_key_finds_the_same_file(api, colleague):
    assert (await create(api)).ok(201)["id"] == (await create(colleague)).ok(200)["id"]


# Stored bytes


@for_both("stored_bytes", len(RECORDING))
async def test_fragments_fill_the_last_byte_and_all_else_works_at_the_limit(
    api, colleague, stranger, later, limit
):
    file_id, next_id = await api.new_file(INIT), await api.new_file()
    await api.put_fragments(file_id, [FIRST, SECOND])
    for _ in ("as this process counted", "as the database has it"):
        reply = await api.put_fragment(file_id, 2, THIRD)
        assert (reply.refusal, reply.headers["Retry-After"]) == (FULL, "30")
        one_byte = digest_header(b"x") | {"Content-Length": "1"}
        assert await answer_to_head(api, "PUT", f"/files/{next_id}/init", one_byte) == FULL
        later()
    assert await used(api) == (len(RECORDING),) * 2
    theirs = await colleague.put(f"/files/{await colleague.new_file()}/init", INIT)
    assert theirs.status == (429 if "org_stored_bytes" in limit else 200)
    await stranger.new_file(INIT)

    (await api.put(f"/files/{file_id}/init", INIT)).ok()
    assert (await api.put_fragment(file_id, 1, SECOND)).ok()["next_fragment"] == 2
    await api.seal(file_id, 2)
    assert await api.content(file_id) == RECORDING
    (await api.post(f"/files/{file_id}/delete")).ok()
    later()
    (await api.put(f"/files/{next_id}/init", INIT)).ok()


@limited({"key_stored_bytes": len(INIT + SECOND + FIRST) - 1})
async def test_fragments_that_are_only_held_count_too(api, later):
    file_id = await api.new_file(INIT)
    (await api.put_fragment(file_id, 1, SECOND)).ok(202)
    later()
    assert (await api.put_fragment(file_id, 0, FIRST)).refusal == FULL
    (await api.send("DELETE", f"/files/{file_id}/fragments/held")).ok()
    later()
    (await api.put_fragment(file_id, 0, FIRST)).ok()


@pytest.mark.embedded_only
@for_both("stored_bytes", 100)
async def test_a_file_of_known_size_is_refused_before_it_is_made(api):
    def whole(size):
        return api.post("/files", {"filename": "a", "type": "video", "byte_size": size})

    for make in (whole, partial(tus_create, api)):
        assert (await make(101)).refusal == (413, "too_large")
        assert (await make(100)).status == 201
    assert (await tus_patch(api, await tus_file(api, None), 0, b"x" * 40)).status == 204
    for make in (whole, partial(tus_create, api)):
        assert (await make(61)).refusal == FULL
        assert (await make(60)).status == 201
    assert len(await api.every("/files")) == 5


@pytest.mark.embedded_only
@limited({"org_stored_bytes": 100})
async def test_tus_and_whole_files_stop_at_the_limit_and_can_be_finished_there(api):
    tus_id, whole_id = await tus_file(api, None), await whole_file(api, 61)
    assert (await tus_patch(api, tus_id, 0, b"x" * 40)).status == 204
    too_long = TUS_BODY | {"Upload-Offset": "40", "Content-Length": "61"}
    assert await answer_to_head(api, "PATCH", f"/tus/{tus_id}", too_long) == FULL
    too_long = {"Content-Range": "bytes 0-60/61", "Content-Length": "61"}
    assert await answer_to_head(api, "POST", f"/files/{whole_id}/upload", too_long) == FULL

    for _ in ("new", "repeated"):
        (await whole_chunk(api, whole_id, 0, b"y" * 60, 61)).ok(202)
    assert (await whole_chunk(api, whole_id, 60, b"y", 61)).refusal == FULL
    assert (await tus_patch(api, tus_id, 40, b"x")).refusal == FULL
    assert await tus_offset(api, tus_id) == 40
    assert (await tus_patch(api, tus_id, 40, b"", {"Upload-Length": "40"})).status == 204
    assert await api.content(tus_id) == b"x" * 40


@pytest.mark.embedded_only
@limited({"key_stored_bytes": len(INIT + FIRST)})
async def test_a_repeat_of_unknown_length_is_taken_whole_at_the_limit(api):
    file_id = await api.new_file(INIT)
    await api.put_fragments(file_id, [FIRST])
    for index, body, status in ((0, FIRST, 200), (1, SECOND, 429)):
        path = f"/files/{file_id}/fragments/{index}"
        sending = await Sending.open(api, "PUT", path, digest_header(body))
        assert (await sending.send(body[:9], body[9:]).end().answer())[0] == status
        await sending.hang_up()


@limited({"key_stored_bytes": len(RECORDING)})
async def test_a_live_push_is_cut_off_at_the_limit_and_keeps_what_came_before(api):
    sending = await camera(api, "van", INIT, FIRST, SECOND, THIRD[:1])
    status, body = await sending.answer()
    await sending.hang_up()
    assert (status, body["error"]) == FULL
    stream = await stream_is(api, "van", connected=False)
    assert stream["error"]["code"] == "storage_limit_reached"
    assert await api.content(stream["file_id"]) == RECORDING
    assert await answer_to_head(api, "PUT", "/ingest/van", {"Content-Length": "1"}) == FULL


@pytest.mark.embedded_only
async def test_a_fragment_costs_no_reading_of_the_usage(api, later, monkeypatch):
    readings, stored = [], quotas.stored
    monkeypatch.setattr(quotas, "stored", lambda *given: readings.append(1) or stored(*given))
    file_id = await api.new_file(INIT)
    later(FRESH_MS - 1)
    await api.put_fragments(file_id, [FIRST, SECOND])
    assert len(readings) == 1
    later(1)
    await api.put_fragments(file_id, [THIRD], first=2)
    assert len(readings) == 2


async def test_usage_is_the_same_before_and_after_files_are_tallied(
    api, colleague, store, later, monkeypatch
):
    async def tally():
        before = await used(api)
        later()
        await api.put(f"/files/{open_id}/init", INIT)  # any body has the usage read
        is_untallied = files.c.tallied_status != files.c.status
        count = select(func.count()).where(is_untallied)
        assert await store.database.read(lambda reader: reader.value(count)) == 1
        assert await used(api) == before
        return before

    monkeypatch.setattr(rate_limits, "TALLY_FROM_FILES", 1)
    open_id, size = await api.new_file(INIT), len(INIT + FIRST)
    ours, _ = await api.synthetic(1), await colleague.synthetic(1)
    assert await tally() == (len(INIT) + 2 * size, len(INIT) + size)
    (await api.post(f"/files/{ours}/delete")).ok()
    assert await tally() == (len(INIT) + size, len(INIT))
    assert await used(api, key_name="colleague") == (len(INIT) + size, size)


@pytest.mark.embedded_only
async def test_reading_the_usage_costs_the_same_however_many_files_are_kept(store):
    key, _ = await store.database.write(create_key, "default", "tests")

    def keep(tx, count):
        for _ in range(count):
            file, _ = create_file(tx, key.org_id, NewFile("a"), None)
            tx.update(files, file.id, status="ready")
        quotas.tally(tx, key.org_id)

    def steps(reader):
        taken, driver = [], reader.connection.connection.driver_connection
        driver.set_progress_handler(lambda: taken.append(1), 1)
        quotas.stored(reader, key.org_id), quotas.open_uploads(reader, key.org_id, "")
        driver.set_progress_handler(None, 1)
        return len(taken)

    await store.database.write(keep, 1)
    with_one = await store.database.write(steps)
    await store.database.write(keep, 50)
    assert await store.database.write(steps) <= with_one


# Request rate


@pytest.mark.embedded_only
@for_both("requests_per_s", 0.5)
async def test_a_burst_is_let_in_and_then_only_the_rate(api, colleague, stranger, later, limit):
    for _ in range(BURST_S // 2):
        await api.read("/files")
    for _ in range(3):  # which cost nothing
        reply = await api.get("/files")
        assert (reply.refusal, reply.headers["Retry-After"]) == (TOO_FAST, "2")
    assert (await colleague.get("/files")).status == (429 if "org_requests_per_s" in limit else 200)
    await stranger.read("/files")
    later(1999)
    assert (await api.get("/files")).headers["Retry-After"] == "1"
    later(2)
    await api.read("/files")
    assert (await api.get("/files")).refusal == TOO_FAST


@pytest.mark.embedded_only
@limited({"key_requests_per_s": 0.3, "org_requests_per_s": 0.4})
async def test_tokens_and_sign_ins_share_their_keys_rate_and_leave_others_room(api, colleague):
    file_id = await tus_file(api, 10)
    browser = api.using((await api.post(f"/files/{file_id}/upload-token")).ok()["token"])
    await browser.file(file_id)
    assert (await browser.get(f"/files/{file_id}")).refusal == TOO_FAST
    assert (await api.post("/session", {"key": api.key}, FROM_OUR_PAGE)).refusal == TOO_FAST
    assert await answer_to_head(api, "PUT", "/ingest/van", {}) == TOO_FAST
    offset = await api.send("HEAD", f"/tus/{file_id}", TUS)
    assert (offset.status, offset.headers["Retry-After"]) == (423, "4")
    await colleague.read("/files")


@pytest.mark.embedded_only
def test_a_clock_that_is_set_back_locks_nobody_out():
    bucket = Bucket().with_requests(1, 3_600_000, 1).with_requests(1, 0, 1)
    assert bucket.wait_s(1) == 0


# Settings and clients


@pytest.mark.embedded_only
def test_a_size_may_have_a_unit_and_must_be_positive(environment, monkeypatch):
    monkeypatch.setenv("FRAGLINE_KEY_STORED_BYTES", "1.5TB")
    assert load_settings().limits.key.stored_bytes == 1_500_000_000_000
    for text in ("0", "lots"):
        monkeypatch.setenv("FRAGLINE_KEY_STORED_BYTES", text)
        with pytest.raises(SetupError, match="FRAGLINE_KEY_STORED_BYTES"):
            load_settings()


@pytest.mark.embedded_only
@limited({"key_stored_bytes": len(RECORDING)})
async def test_the_uploader_waits_at_a_limit_and_goes_on_when_there_is_room(
    api, client, later, monkeypatch
):
    async def is_told(setting):
        return any(setting in trouble for trouble in troubles)

    monkeypatch.setattr(quotas, "RETRY_AFTER_S", 0)
    in_the_way, troubles = await api.new_file(INIT), []
    upload = asyncio.create_task(
        client.upload_fragmented(
            io.BytesIO(RECORDING), on_progress=lambda now: troubles.append(now.trouble or "")
        )
    )
    await until(lambda: is_told("FRAGLINE_KEY_STORED_BYTES"))
    (await api.post(f"/files/{in_the_way}/delete")).ok()
    later()
    assert await api.content((await upload).file["id"]) == RECORDING


@pytest.mark.embedded_only
@limited({"key_stored_bytes": len(RECORDING), "key_open_uploads": 1})
@pytest.mark.parametrize("roles", [{"api", "ingest", "windower"}], ids=["until ready"])
async def test_sync_waits_at_each_limit_and_gives_no_recording_up(
    api, later, monkeypatch, tmp_path
):
    def refusals(code):
        return REGISTRY.get_sample_value("fragline_refusals_total", {"code": code}) or 0

    async def is_refused(code):
        assert not syncing.done()
        return refusals(code) > before[code]

    monkeypatch.setattr(quotas, "RETRY_AFTER_S", 0)
    (card := tmp_path / "card").mkdir()
    (card / "a.mp4").write_bytes(RECORDING)
    in_the_way = await api.synthetic(1), await api.new_file()
    before = {code: refusals(code) for _, code in (FULL, TOO_MANY)}
    options = ("--once", "--idle-s", 0, "--state", tmp_path / "state.db")
    variables = {"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key}
    syncing = asyncio.create_task(fragline("sync", card, *options, env=variables))
    for file_id, (_, code) in zip(in_the_way[::-1], (TOO_MANY, FULL), strict=True):
        await until(partial(is_refused, code))
        (await api.post(f"/files/{file_id}/delete")).ok()
        later()
    assert (await syncing).status == 0
    assert await api.content((await api.every("/files"))[0]["id"]) == RECORDING


@pytest.mark.embedded_only
@limited({"key_requests_per_s": 0.1})
async def test_the_client_waits_and_repeats_even_what_it_otherwise_would_not(
    api, later, monkeypatch
):
    async def wait(pause_s):
        pauses_s.append(pause_s)
        later(round(pause_s * 1000) + 1)

    pauses_s = []
    monkeypatch.setattr(transport, "asyncio", SimpleNamespace(sleep=wait))
    await api.read("/files")
    async with AsyncClient(api.key, api.url, retry_for_s=3600) as client:
        assert (await client.create_key("van"))["name"] == "van"
    assert pauses_s == [10]
