"""Creates a database, or brings one to the present schema, inside the caller's transaction."""

from importlib.resources import as_file, files

from sqlalchemy import Connection, inspect, text

from store.database import schema
from store.errors import SetupError

FIRST_REVISION = "0006"


def newest_revision() -> str:
    """Return the present schema's revision. Each migration's file is named after its own."""
    names = (each.name for each in (files(__name__) / "versions").iterdir())
    return max(name.partition("_")[0] for name in names if name[0].isdigit())


def check_revision(connection: Connection) -> None:
    if (found := _revision_of(connection)) and found > newest_revision():
        message = f"The database is from a newer Fragline (schema {found}). Upgrade this one."
        raise SetupError(message)
    if found and found < FIRST_REVISION:
        raise SetupError(f"The database has schema {found}, which no release of Fragline wrote.")


def migrate(connection: Connection, revision: str = "head") -> None:
    check_revision(connection)
    if (found := _revision_of(connection)) == newest_revision():
        return
    # Only now, since nearly every start has nothing to migrate, and Alembic is slow to load.
    from alembic import command
    from alembic.config import Config

    with as_file(files(__name__)) as folder:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(folder).replace("%", "%%"))
        if found:
            command.upgrade(config, revision)
        else:
            schema.files.metadata.create_all(connection)
            command.stamp(config, "head")


def _revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found
