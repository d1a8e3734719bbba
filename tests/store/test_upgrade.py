"""Data that an earlier release stored opens whole, and its open work goes on."""

import pytest
from sqlalchemy import MetaData, text

from store import tables
from store.migrations import migrate
from tests.support.api import MAIN_STEPS
from tests.support.media import clip

RELEASED_SCHEMAS = ["0002", "0004"]


def through_schema(tx, revision):
    """Leaves only what that schema could hold, and then migrates it."""
    names = [table.name for table in tables.metadata.sorted_tables]
    rows = {name: tx.all(text(f"SELECT * FROM {name}")) for name in names if name != "events"}
    for name in (*reversed(names), "alembic_version"):
        tx.execute(text(f"DROP TABLE {name}"))
    migrate(tx.connection, revision)
    older = MetaData()
    older.reflect(tx.connection)
    assert len(older.tables["files"].c) < len(tables.files.c)
    for table in older.sorted_tables:
        kept = [{c.name: getattr(row, c.name) for c in table.c} for row in rows.get(table.name, ())]
        tx.insert(table, kept)
    migrate(tx.connection)


@pytest.mark.parametrize("revision", RELEASED_SCHEMAS)
async def test_files_and_runs_of_a_released_schema_open_and_finish(api, store, revision):
    sealed_id = await api.upload(clip())
    finished = await api.succeeded(await api.start(MAIN_STEPS, sealed_id))
    before = await api.file(sealed_id), await api.frames(finished["id"], "frames")
    file_id, run_id, fragments = await api.in_mid_upload(MAIN_STEPS)
    await api.some_outputs(run_id, "scenes", 1)

    await store.database.write(through_schema, revision)

    assert (await api.file(sealed_id), await api.frames(finished["id"], "frames")) == before
    assert (await api.run(finished["id"]), await api.content(sealed_id)) == (finished, clip())
    await api.put_fragments(file_id, fragments[3:], first=3)
    await api.seal(file_id, len(fragments))
    await api.succeeded(run_id)
    await api.has_each_window_once(run_id, {"frames": 3, "scenes": 3})
