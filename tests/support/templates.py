"""Databases that are migrated once, so that a test can start from a copy."""

from contextlib import asynccontextmanager

from services.scratch import scratch_database
from store.database.postgres.database import PostgresDatabase
from store.database.sqlite.database import SqliteDatabase


async def sqlite_template(folder):
    """Gives a data folder."""
    await _migrate(SqliteDatabase(folder / "fragline.db", {}))
    return folder


@asynccontextmanager
async def postgres_template(site):
    """Gives a database's name."""
    async with scratch_database(site) as name:
        await _migrate(PostgresDatabase(site.database_url(name), {}, 1, {}))
        yield name


async def _migrate(database):
    await database.open()
    await database.close()
