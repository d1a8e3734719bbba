"""Chooses a back end for each of the store's seams, and prepares the data folder."""

import os
import secrets
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from api.settings import ALL_ROLES, Role, Settings
from store.blobs.folder import FolderBlobs, sync_folder
from store.database import Database
from store.database.sqlite import SqliteDatabase
from store.errors import SetupError
from store.events.table import ROUTES, TableEventLog
from store.store import Store


def make_database(settings: Settings, roles: Collection[Role] = ALL_ROLES) -> Database:
    with _in_data_folder(settings):
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    # SQLite cannot wake another process, so roles that run apart look more often.
    poll_s = 1.0 if set(roles) == ALL_ROLES else 0.05
    return SqliteDatabase(settings.data / "fragline.db", ROUTES, poll_s)


def make_store(settings: Settings, roles: Collection[Role] = ALL_ROLES) -> Store:
    database = make_database(settings, roles)
    return Store(database, TableEventLog(database), FolderBlobs(settings.data / "media"))


def secret_key(settings: Settings) -> bytes:
    if settings.secret_key:
        return os.fsencode(settings.secret_key.get_secret_value())
    path = settings.data / "secret.key"
    with _in_data_folder(settings):
        if not path.exists():
            # A link appears whole or not at all, and of processes that race, one makes it.
            with tempfile.NamedTemporaryFile(dir=settings.data, buffering=0) as draft:
                draft.write(secrets.token_hex(32).encode())
                os.fsync(draft.fileno())
                with suppress(FileExistsError):
                    path.hardlink_to(draft.name)
            sync_folder(settings.data)
        secret = path.read_bytes().strip()
    if not secret:
        raise SetupError(f"{path} is empty. Remove it, or set FRAGLINE_SECRET_KEY.")
    return secret


@contextmanager
def _in_data_folder(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot use {settings.data}: {error.strerror}. Check FRAGLINE_DATA or --data."
        raise SetupError(message) from error
