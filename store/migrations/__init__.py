"""Brings a database to the present schema, inside the caller's transaction."""

from importlib.resources import as_file, files

from sqlalchemy import Connection, inspect, text

from store.errors import SetupError


def newest_revision() -> str:
    """A migration's file is named after its revision, and revisions count up."""
    names = (each.name for each in (files(__name__) / "versions").iterdir())
    return max(name.partition("_")[0] for name in names if name[0].isdigit())


def migrate(connection: Connection, revision: str = "head") -> None:
    found = _revision_of(connection)
    if found == newest_revision():
        return
    # Only now, since nearly every start has nothing to migrate, and Alembic is slow to load.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    with as_file(files(__name__)) as folder:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(folder).replace("%", "%%"))
        scripts = ScriptDirectory.from_config(config)
        if found is not None and found not in {each.revision for each in scripts.walk_revisions()}:
            message = f"The database is from a newer Fragline (schema {found}). Upgrade this one."
            raise SetupError(message)
        command.upgrade(config, revision)


def _revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found
