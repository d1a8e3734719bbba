"""Migrations end in exactly the tables that the code declares, and never go back."""

import sqlite3
from contextlib import asynccontextmanager, closing

import pytest
from sqlalchemy import MetaData, inspect, text

from api.server.backends import make_database
from store.database.migrations import FIRST_REVISION, migrate, newest_revision
from store.database.rows import metadata
from tests.support.processes import fragline
from tests.system.upgrades import schema_0006
from tests.system.upgrades.releases import RELEASED_COMMITS


@asynccontextmanager
async def opened(settings):
    database = make_database(settings)
    try:
        await database.open()
        yield database
    finally:
        await database.close()


def schema_of(tx):
    """As the database tells it. Alembic's own comparison passes over conditions and keys."""
    inspector, found = inspect(tx.connection), {}

    def of_each_table(kind):
        by_table = getattr(inspector, f"get_multi_{kind}")().items()
        return [(table, told) for (_, table), told in by_table if table != "alembic_version"]

    for table, columns in of_each_table("columns"):
        for each in columns:
            found[table, "column", each["name"]] = each | {"type": repr(each["type"])}
    for table, indexes in of_each_table("indexes"):
        for each in indexes:
            options = {name: str(v) for name, v in each.get("dialect_options", {}).items()}
            found[table, "index", each["name"]] = each | {"dialect_options": options}
    for table, keys in of_each_table("foreign_keys"):
        found |= {(table, "foreign key", *each["constrained_columns"]): each for each in keys}
    for kind in ("pk_constraint", "unique_constraints", "check_constraints"):
        found |= {(table, kind): told for table, told in of_each_table(kind)}
    if tx.connection.dialect.name == "sqlite":
        counted = text("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'")
        found["never use an id again"] = sorted(tx.connection.scalars(counted))
    return found


def drop_all(tx):
    present = MetaData()
    present.reflect(tx.connection)
    present.drop_all(tx.connection, checkfirst=False)


def differences_from_fresh(tx):
    migrated = schema_of(tx)
    drop_all(tx)
    metadata.create_all(tx.connection)
    fresh = schema_of(tx)
    return {
        part: (migrated.get(part), fresh.get(part))
        for part in migrated | fresh
        if migrated.get(part) != fresh.get(part)
    }


async def test_a_schema_that_was_migrated_release_by_release_equals_a_fresh_one(store):
    """Each revision commits, as it did for those who ran it."""
    await store.database.write(drop_all)
    await store.database.write(schema_0006.create)
    for number in range(int(FIRST_REVISION) + 1, int(newest_revision()) + 1):
        await store.database.write(lambda tx, to: migrate(tx.connection, to), f"{number:04}")
    assert await store.database.write(differences_from_fresh) == {}


@pytest.mark.heavy
@pytest.mark.on_cluster_too
@pytest.mark.parametrize("commit", RELEASED_COMMITS)
async def test_a_schema_that_a_release_made_is_migrated_to_a_fresh_one(settings, code_of, commit):
    """Its own code makes it, so this notices a change to a migration that was released."""
    assert (await fragline("keys", "create", env=code_of(commit))).status == 0
    async with opened(settings) as database:
        assert await database.write(differences_from_fresh) == {}


async def test_another_condition_default_nullability_or_key_is_noticed(store):
    def spoil(tx):
        for statement in (
            "DROP INDEX open_runs",
            "CREATE INDEX open_runs ON runs (file_id) WHERE completed_at_ms IS NOT NULL",
            "ALTER TABLE files DROP COLUMN part_bytes",
            "ALTER TABLE files ADD COLUMN part_bytes BIGINT NOT NULL DEFAULT '1'",
            "DROP TABLE facts",
            "CREATE TABLE facts (name TEXT NOT NULL, value TEXT REFERENCES orgs (id))",
        ):
            tx.execute(text(statement))

    await store.database.write(spoil)
    assert (await store.database.write(differences_from_fresh)).keys() >= {
        ("runs", "index", "open_runs"),
        ("files", "column", "part_bytes"),
        ("facts", "column", "value"),
        ("facts", "foreign key", "value"),
        ("facts", "pk_constraint"),
    }


def tables_and_rows(tx):
    names = inspect(tx.connection).get_table_names()
    return schema_of(tx), {name: tx.all(tuple, text(f"SELECT * FROM {name}")) for name in names}


@pytest.mark.parametrize(
    ("revision", "cause"),
    [("9999", "from a newer Fragline (schema 9999)"), ("0005", "which no release")],
)
async def test_an_unknown_schema_is_refused_untouched(settings, site, revision, cause):
    """On SQLite, not a byte of the data folder changes."""

    async def everything():
        if site:
            return await database.write(tables_and_rows)
        return {path: path.is_dir() or path.read_bytes() for path in settings.data.rglob("*")}

    async with opened(settings) as database:
        await database.write(
            lambda tx: tx.execute(text(f"UPDATE alembic_version SET version_num = '{revision}'"))
        )
        if not site:
            await database.close()
            with closing(sqlite3.connect(settings.data / "fragline.db")) as as_in_a_backup:
                as_in_a_backup.execute("PRAGMA journal_mode=DELETE")
        before = await everything()
        for words in (("serve", "--port", 0), ("keys", "create")):
            assert cause in (await fragline(*words)).only_error
        assert await everything() == before
