"""Databases that are migrated once, so that a test can start from a copy."""

import sqlite3
from contextlib import asynccontextmanager, closing

from services.scratch import scratch_database
from store.database.postgres.database import PostgresDatabase
from store.database.sqlite.database import SqliteDatabase
from store.states import TASK


async def sqlite_template(folder):
    """Gives a data folder."""
    await _migrate(SqliteDatabase(folder / "fragline.db", {}))
    with closing(sqlite3.connect(folder / "fragline.db")) as connection:
        refusal = "SELECT raise(ABORT, 'A task changed its state against the table.')"
        when = against(TASK)
        connection.execute(
            f"CREATE TRIGGER moves AFTER UPDATE ON tasks WHEN {when} BEGIN {refusal}; END"
        )
    return folder


def against(machine):
    """The condition of a trigger for a change of status that the machine does not have."""
    moves = (f"'{old} {new}'" for old, news in machine.transitions.items() for new in (old, *news))
    return f"old.status || ' ' || new.status NOT IN ({', '.join(moves)})"


@asynccontextmanager
async def postgres_template(site):
    """Gives a database's name."""
    async with scratch_database(site) as name:
        await _migrate(PostgresDatabase(site.database_url(name), {}, 1, {}))
        yield name


async def _migrate(database):
    await database.open()
    await database.close()
