"""Data that an earlier release stored opens whole, and its open work goes on."""

import asyncio

import pytest
from sqlalchemy import MetaData, NullPool, create_engine, text

from store.blobs import Blobs
from store.blobs.folder import FolderBlobs
from store.database import Transaction, schema, text_index
from store.database.links import SqliteLink
from store.database.migrations import migrate
from store.database.rows import metadata
from store.database.sqlite.database import SqliteDatabase
from store.findings.backfill import index_earlier_runs
from tests.support.api import MAIN_STEPS, running, until
from tests.support.media import clip
from tests.support.service import calling, serving
from tests.system.upgrades import schema_0006

RELEASED_SCHEMAS = ["0006"]
DROPPED = "previous_file_id"  # which is now looked up
RENAMED = {
    "flaw": "parse_error",
    "is_foreign": "is_kept_whole",
    "is_held": "awaits_admission",
    "turn": "queue_position",
    "lane": "queue",
}


@pytest.fixture(autouse=True)
def with_no_packs(monkeypatch):
    """Schema 0006 has a blob for each fragment."""
    monkeypatch.setattr(FolderBlobs, "append", Blobs.append)


def through_schema(tx, revision):
    """Leaves only what that schema could hold, and then migrates it."""
    names = [table.name for table in metadata.sorted_tables]
    rows = {
        name: tx.connection.execute(text(f"SELECT * FROM {name}")).mappings().all()
        for name in names
        if name != "events"
    }
    for name in (*reversed(names), "alembic_version"):
        tx.execute(text(f"DROP TABLE {name}"))
    text_index.drop(tx.connection)
    schema_0006.create(tx)
    migrate(tx.connection, revision)
    older = MetaData()
    older.reflect(tx.connection)
    assert len(older.tables["files"].c) < len(schema.files.c)
    for table in older.sorted_tables:
        kept = [
            {c.name: row[RENAMED.get(c.name, c.name)] for c in table.c if c.name != DROPPED}
            for row in rows.get(table.name, ())
        ]
        tx.insert(table, kept)
    migrate(tx.connection)


async def migrate_from(store, revision):
    """In one transaction, so that the roles that are running never see the older schema."""

    def without_foreign_keys():  # as a server migrates SQLite
        with create_engine(f"sqlite:///{store.database._path}", poolclass=NullPool).begin() as it:
            it.exec_driver_sql("BEGIN IMMEDIATE")
            through_schema(Transaction(SqliteLink(it), 0, {}), revision)

    if isinstance(store.database, SqliteDatabase):
        await asyncio.to_thread(without_foreign_keys)
    else:
        await store.database.write(through_schema, revision)


@pytest.mark.parametrize("revision", RELEASED_SCHEMAS)
async def test_files_and_runs_of_a_released_schema_open_and_finish(api, store, revision):
    sealed_id = await api.upload(clip())
    finished = await api.succeeded(await api.start(MAIN_STEPS, sealed_id))
    before = await api.file(sealed_id), await api.frames(finished["id"], "frames")
    file_id, run_id, fragments = await api.in_mid_upload(MAIN_STEPS)
    await api.some_outputs(run_id, "scenes", 1)

    await migrate_from(store, revision)

    assert (await api.file(sealed_id), await api.frames(finished["id"], "frames")) == before
    assert (await api.run(finished["id"]), await api.content(sealed_id)) == (finished, clip())
    await api.put_fragments(file_id, fragments[3:], first=3)
    await api.seal(file_id, len(fragments))
    await api.succeeded(run_id)
    await api.has_each_window_once(run_id, {"frames": 3, "scenes": 3})


async def test_what_schema_0006_did_not_count_is_counted_by_the_migration(api, store):
    held_id = await api.upload(clip(1, audio=False))
    zone = {"x": 0, "y": 0, "w": 0.5, "h": 0.5}
    render = {"copy": {"type": "redact_render", "with": {"kinds": ["face"], "zones": [zone]}}}
    family = [held_id]
    for _ in range(2):
        await api.succeeded(await api.start(render, family[-1]))
        family += [each["id"] for each in await api.every("/files", source_file_id=family[-1])]
    hold = (await api.post(f"/files/{held_id}/hold", {"reason": "Claim"})).ok()["hold"]
    async with serving(lambda heard: 422 if heard.index else {}) as service:
        await api.register("/pipeline-endpoints", service)
        step = calling(service.id, 1000, on_window_error="continue")
        run = await api.succeeded(await api.start({"a": step}, await api.synthetic(3)))
    path = f"/pipelines/{run['pipeline_id']}"
    (await api.post(f"{path}/versions", {"definition": {"steps": MAIN_STEPS}})).ok(201)

    await migrate_from(store, "0006")

    assert [(await api.file(file_id))["hold"] for file_id in family] == [hold] * 3
    assert (await api.run(run["id"]))["steps"][0]["failed_window_count"] == 2
    assert (await api.read(path))["promoted_version"]["version"] == 2


async def test_the_annotations_of_schema_0006_become_findings(api, store):
    await api.succeeded(await api.start(MAIN_STEPS, await api.upload(clip(cuts=(15, 45)))))
    before = await api.every("/findings")
    await migrate_from(store, "0006")
    assert (len(before), await api.every("/findings")) == (2, [])

    async def is_indexed():
        return await api.every("/findings") == before

    async with running(index_earlier_runs(store.database)):
        await until(is_indexed)
