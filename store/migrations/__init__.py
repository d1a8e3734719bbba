"""Brings a database to the present schema, inside the caller's transaction."""

from importlib.resources import as_file, files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from store.errors import SetupError


def migrate(connection: Connection, revision: str = "head") -> None:
    with as_file(files(__name__)) as folder:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(folder).replace("%", "%%"))
        known = {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}
        found = MigrationContext.configure(connection).get_current_revision()
        if found is not None and found not in known:
            message = f"The database is from a newer Fragline (schema {found}). Upgrade this one."
            raise SetupError(message)
        command.upgrade(config, revision)
