import asyncio
import random
import secrets
import sqlite3
from contextlib import AsyncExitStack, closing

import pytest
from aiohttp import web

from api.server.backends import make_store
from api.server.settings import Role
from scheduler.control.delete import delete_file
from store.access.audit import Actor
from store.blobs import new_key
from store.custody import purge
from store.custody.compaction import compact_if_due, is_due
from store.database.schema import audit_entries, facts, files, reviews, streams
from store.database.sqlite.database import SqliteDatabase
from store.errors import StoreUnavailableError
from store.events.set_aside import set_aside
from store.events.table import ROUTES
from store.files.erasure import ERASED
from store.files.model import empty_file, load_file
from store.ids import new_id
from tests.features.custody.support import (
    found_anywhere,
    found_in,
    fragment_key,
    objects_under,
    row_of,
    s3_client,
)
from tests.support import boxes
from tests.support.api import running, segment, until
from tests.support.media import clip, split
from tests.support.service import calling, note
from tests.support.ways import tus_file, tus_patch

WITHOUT_UPKEEP = pytest.mark.parametrize("roles", [{Role.API, Role.INGEST}])
WORDS = ("transcript", "long transcript", "correction", "reason", "error", "answer", "set aside")


async def org_of(store, file_id):
    return (await store.database.read(load_file, file_id)).org_id


async def blobs_of(store, file_id):
    return [
        blob async for owner, listed in store.blobs.by_file() if owner == file_id for blob in listed
    ]


async def test_no_byte_of_a_deleted_file_stays_anywhere(api, store, settings, endpoint, webhook):
    word = {name: secrets.token_hex(12) for name in WORDS}
    said = [
        note("speech.word", 0, 10, text=word["transcript"]),
        note("speech.segment", 0, 10, text=word["long transcript"] * 400),
    ]
    failure = web.Response(status=400, text=word["error"])
    speech, failing = (
        await endpoint(lambda _: {"annotations": said}),
        await endpoint(lambda _: failure),
    )
    topics = ("pipeline_window.completed", "pipeline_review.decided", "pipeline_run.failed")
    later = {"Retry-After": "3600"}
    hook = await webhook(
        *topics, answer=lambda _: web.Response(status=503, text=word["answer"], headers=later)
    )
    file_id = await api.upload(data := clip(2, audio=False))
    zones = [{"x": 0, "y": 0, "w": 0.5, "h": 0.5}]
    steps = {
        "frames": segment("sample_frames"),
        "speech": calling(speech.id, 2000, notify=True),
        "render": {"type": "redact_render", "with": {"kinds": ["face"], "zones": zones}},
        "corrected": {"type": "review", "needs": ["speech"]},
        "rejected": {"type": "review", "needs": ["speech"]},
    }
    run_id = await api.start(steps, file_id)
    patch = {"annotations": [note("speech.word", 0, 10, text=word["correction"])]}
    for verb, key, body in (
        ("approve", "corrected", {"metadata_patch": patch}),
        ("reject", "rejected", {"reason": word["reason"]}),
    ):
        review = await until(lambda key=key: row_of(store, reviews, step_key=key))
        (await api.post(f"/pipeline-reviews/{review.id}/{verb}", body)).ok()
    failed_id = await api.start({"a": calling(failing.id)}, file_id)
    assert word["error"] in (await api.ended(failed_id))["error"]["message"]
    assert (await api.ended(run_id))["status"] == "filtered"

    async def has_tried_all():
        log = await api.every(f"/webhooks/{hook.id}/deliveries")
        return len(log) == 4 and all(each["error"] for each in log)

    await until(has_tried_all)
    event = f'{{"file_id": "{file_id}", "note": "{word["set aside"]}"}}'.encode()
    await store.database.write(set_aside, "runs", "0", "It has no version.", event)
    (render,) = await api.every("/files", source_file_id=file_id)
    needles = {name: text.encode() for name, text in word.items()} | {
        "media": split(data)[1][0][-64:],
        "render": split(await api.content(render["id"]))[1][0][-64:],
        "frame": (await api.frames(run_id, "frames"))[0][2][-64:],
    }
    assert await found_anywhere(store, settings, needles) == set(needles)

    (await api.post(f"/files/{file_id}/delete")).ok()
    assert await found_anywhere(store, settings, needles) == set()
    error = (await api.run(failed_id))["error"]
    assert (error["step_key"], error["message"]) == ("a", ERASED)
    unsent = await api.every(f"/webhooks/{hook.id}/deliveries", status="pending")
    assert {each["topic"] for each in unsent} == set(topics[1:])
    for each in (file_id, render["id"]):
        entry = await row_of(store, audit_entries, file_id=each, action="file.deleted")
        assert entry.actor == "tests"


@WITHOUT_UPKEEP
async def test_a_purge_outlasts_an_outage_and_takes_what_lands_late(
    api, store, monkeypatch, move_clock
):
    async def fail(_):
        raise StoreUnavailableError("S3 failed.")

    file_id = await tus_file(api, None)
    await tus_patch(api, file_id, 0, boxes.init() + boxes.muxed(0) + boxes.muxed(1000)[:50])
    with monkeypatch.context() as outage:
        outage.setattr(store.blobs, "delete_file", fail)
        assert (await api.post(f"/files/{file_id}/delete")).refusal == (503, "unavailable")
    assert (await api.file(file_id))["status"] == "deleted"
    for minutes in (0, 2, 61):
        await store.blobs.put(new_key(file_id), [b"from a process that died before its commit"])
        move_clock(minutes)
        assert await purge.purge_due(store) == 1
        assert await blobs_of(store, file_id) == []
    move_clock(10_000)
    assert await purge.purge_due(store) == 0


async def test_the_scheduler_finishes_what_a_crash_left(api, store):
    body = {"filename": "a.mp4", "stream": "van"}
    file_id = (await api.post("/files/fragmented", body)).ok(201)["id"]
    (await api.put(f"/files/{file_id}/init", boxes.init())).ok()

    def half_delete(tx):
        tx.execute(streams.update().values(file_id=file_id, cut={"byte_size": 9}))
        tx.update(files, file_id, parse_error="Box 'abcd' is odd.")
        empty_file(tx, load_file(tx, file_id))
        tx.update(files, file_id, purge_due_ms=0)

    async def is_purged():
        return (await store.database.read(load_file, file_id)).purge_due_ms

    await store.database.write(half_delete)
    await until(is_purged)
    assert await blobs_of(store, file_id) == []
    assert (await row_of(store, files, id=file_id)).parse_error is None
    assert (await row_of(store, streams, name="van")).cut is None


@WITHOUT_UPKEEP
async def test_another_machine_drops_its_copies(api, store, settings, site, tmp_path):
    if not site:
        pytest.skip("Only S3 has a cache.")
    file_id, kept_id = await api.synthetic(1), await api.synthetic(1)
    elsewhere = settings.model_copy(update={"data": tmp_path / "elsewhere"})

    async def has_one_copy():
        return len(list(elsewhere.data.glob("cache/*/*"))) == 1

    async with make_store(elsewhere).opened() as other:
        for each in (file_id, kept_id):
            async with other.blobs.local(await fragment_key(store, each, 0)) as kept:
                pass
        await store.database.write(
            delete_file, await org_of(store, file_id), file_id, Actor("tests")
        )
        async with running(purge.drop_copies_for_ever(other)):
            await until(has_one_copy)
        assert kept.exists()


async def test_a_versioned_bucket_keeps_no_old_version(settings, site):
    if not site:
        pytest.skip("Only S3 has versions.")
    bucket, file_id = f"versioned-{secrets.token_hex(6)}", new_id()
    blobs = make_store(settings.model_copy(update={"s3_url": f"s3://{bucket}/media"})).blobs
    async with s3_client() as client, AsyncExitStack() as stack:
        stack.push_async_callback(blobs.close)
        await client.create_bucket(Bucket=bucket)
        await blobs.open()
        await blobs.put(new_key(file_id), [b"from before it had versions"])
        enabled = {"Status": "Enabled"}
        await client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration=enabled)
        for key in (hidden := new_key(file_id), new_key(file_id)):
            await blobs.put(key, [b"footage"])
        await blobs.delete([hidden])
        assert len(await objects_under(f"s3://{bucket}")) == 3
        await blobs.delete_file(file_id)
        assert await objects_under(f"s3://{bucket}") == []
        await client.delete_bucket(Bucket=bucket)  # which a delete marker would prevent


@pytest.mark.embedded_only
async def test_rows_that_sqlite_moved_between_pages_go_in_a_compaction_beside_other_writers(
    tmp_path,
):
    """With `secure_delete` alone, hundreds of these stay."""
    path, chance = tmp_path / "fragline.db", random.Random(1)
    first, second = SqliteDatabase(path, ROUTES), SqliteDatabase(path, ROUTES)

    def fill(tx):
        names = [f"{n % 2} {n}" for n in range(600)]
        tx.insert(facts, [{"name": name, "value": ""} for name in names])
        for name in chance.sample(names, len(names)):
            word = "<gone>" if name[0] == "0" else "<kept>"
            tx.update(facts, name, value=word * chance.randrange(3, 200))

    def touch_all(tx):
        tx.execute(facts.update().values(value=facts.c.value.concat("")))
        return tx.all(tuple, facts.select().where(facts.c.name.startswith("1")))

    await first.open()
    await second.open()
    try:
        await first.write(fill)
        await second.write(lambda tx: tx.execute(facts.delete().where(facts.c.name < "1")))
        kept = await second.write(touch_all)
        writes = (each.write(touch_all) for each in (first, second) for _ in range(3))
        await asyncio.gather(first.compact(), *writes)
        for database in (first, second):
            await database.write(lambda tx: tx.execute(facts.update().values(name=facts.c.name)))
            assert await database.write(touch_all) == kept
        assert await found_in(tmp_path, {"gone": b"<gone>", "kept": b"<kept>"}) == {"kept"}
    finally:
        await second.close()
        await first.close()
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_compaction_waits_longer_for_a_larger_file_and_spares_live_pushes():
    small, large = 1 << 20, 1 << 30
    assert [is_due(small, ms, True) for ms in (59_000, 60_000)] == [False, True]
    assert [is_due(large, hours * 3_600_000, False) for hours in (2, 3)] == [False, True]
    assert not is_due(large, 100 * 3_600_000, True)


@pytest.mark.embedded_only
async def test_a_deletion_is_followed_by_one_compaction(api, store, move_clock):
    (await api.post(f"/files/{await api.synthetic(1000)}/delete")).ok()
    database, full_bytes = store.database, store.database.byte_size
    await compact_if_due(database)
    assert database.byte_size == full_bytes
    move_clock(2)
    await compact_if_due(database)
    assert database.byte_size < full_bytes
    assert await row_of(store, facts, name="uncompacted_since_ms") is None
