"""Chooses a back end for each of the store's seams, and prepares the data folder.

A service's client library is imported only if it is used.
"""

import os
import secrets
import ssl
import tempfile
from collections.abc import Collection, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress

from api.server.settings import ALL_ROLES, Role, Settings
from store.blobs import Blobs
from store.blobs.folder import FolderBlobs
from store.custody import backup_folder
from store.custody.backup_folder import DATABASE, MEDIA, SECRET_KEY
from store.database import Database
from store.database.sqlite.database import SqliteDatabase
from store.disk.durability import sync_folder, sync_to_drive
from store.disk.room import Room
from store.errors import SetupError, one_line
from store.events import EventLog
from store.events.table import OUTBOX_ROUTES, ROUTES, TableEventLog
from store.installation import API_ADDRESS, recall
from store.store import Store


def make_database(settings: Settings, roles: Collection[Role] = ()) -> Database:
    """Make the database. A command that only visits the store passes no roles."""
    routes = OUTBOX_ROUTES if settings.kafka else ROUTES
    room, is_serving = _make_room(settings), bool(roles)
    if settings.database_url:
        from store.database.postgres.database import PostgresDatabase

        url = settings.database_url.get_secret_value()
        shared = _shared_settings(settings) if roles else {}
        connection_count = settings.database_connections
        return PostgresDatabase(url, routes, connection_count, shared, room, is_serving)
    _make_data_folder(settings)
    # SQLite cannot wake another process, so roles that run apart look more often.
    poll_s = 1.0 if set(roles) == ALL_ROLES else 0.05
    return SqliteDatabase(settings.data / DATABASE, routes, poll_s, None, room, is_serving)


def make_store(settings: Settings, roles: Collection[Role] = ALL_ROLES) -> Store:
    _make_data_folder(settings)
    with _in_data_folder(settings):
        backup_folder.adopt(settings.data)
    database = make_database(settings, roles)
    return Store(database, _make_events(settings, database), _make_blobs(settings, database))


def visited_store(settings: Settings) -> AbstractAsyncContextManager[Store]:
    """Open the store for a command. It uses no events, so it works while Kafka does not."""
    _make_data_folder(settings)
    database = make_database(settings)
    return Store(database, TableEventLog(database), _make_blobs(settings, database)).opened()


def check_installed(settings: Settings) -> None:
    with _in_data_folder(settings):
        backup_folder.check_not_half_made(settings.data)
        if not (settings.database_url or (settings.data / DATABASE).exists()):
            raise SetupError(f"{settings.data} has no {DATABASE}. Check FRAGLINE_DATA or --data.")


async def check_secret_not_lost(settings: Settings) -> None:
    """Refuse to make a new secret key for a database that a server has used with another."""
    path = settings.data / SECRET_KEY
    if settings.secret_key or os.path.lexists(path):  # noqa: ASYNC240
        return
    database = make_database(settings)
    try:
        await database.open()
        was_served = await database.read(recall, API_ADDRESS)
    finally:
        await database.close()
    if was_served and not path.exists():  # which a peer that started first has made by then
        raise SetupError(
            f"{path} is missing, and this database was used with a secret key. Copy it from a "
            "backup, or set FRAGLINE_SECRET_KEY to it. If it is gone for good, put new random "
            "text in that file, and register the endpoints and webhooks again."
        )


def _shared_settings(settings: Settings) -> dict[str, str]:
    # Peers compare them by position. Kafka's address may differ, as it can have several.
    return {
        "FRAGLINE_KAFKA": "set" if settings.kafka else "unset",
        "FRAGLINE_KAFKA_PREFIX": settings.kafka_prefix,
        "FRAGLINE_SECRET_KEY": secret_key(settings).hex(),
    }


def _make_room(settings: Settings) -> Room:
    """Return the room of the folders that hold lasting data. `media` may be a disk of its own."""
    database_folder = None if settings.database_url else settings.data
    media_folder = None if settings.s3_url else settings.data / MEDIA
    folders = [folder for folder in (database_folder, media_folder) if folder]
    return Room(folders, database_folder, settings.reserve_bytes)


def _make_blobs(settings: Settings, database: Database) -> Blobs:
    if not settings.s3_url:
        return FolderBlobs(settings.data / MEDIA, database.room)
    from store.blobs.s3 import S3Blobs

    return S3Blobs(settings.s3_url, settings.data / "cache", settings.cache_mb << 20)


def _make_events(settings: Settings, database: Database) -> EventLog:
    if not settings.kafka:
        return TableEventLog(database)
    from store.events.kafka import KafkaEventLog, KafkaOptions

    options = KafkaOptions(
        servers=settings.kafka,
        prefix=settings.kafka_prefix,
        partition_count=settings.kafka_partitions,
        replication=settings.kafka_replication,
        tls=_kafka_tls(settings) if settings.kafka_tls else None,
        sasl_mechanism=settings.kafka_sasl_mechanism,
        username=settings.kafka_username,
        password=settings.kafka_password.get_secret_value() if settings.kafka_password else None,
    )
    return KafkaEventLog(database, options)


def _kafka_tls(settings: Settings) -> ssl.SSLContext:
    at_fault = "FRAGLINE_KAFKA_CA_FILE"
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        at_fault = "FRAGLINE_KAFKA_CERT_FILE and FRAGLINE_KAFKA_KEY_FILE"
        if settings.kafka_cert_file:
            # With no password given, OpenSSL would ask the terminal for one.
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, "")
    except OSError as error:
        raise SetupError(f"{at_fault} must be PEM, not encrypted: {one_line(error)}.") from error
    return context


def _make_data_folder(settings: Settings) -> None:
    with _in_data_folder(settings):
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        backup_folder.check_not_half_made(settings.data)


def secret_key(settings: Settings) -> bytes:
    if settings.secret_key:
        return os.fsencode(settings.secret_key.get_secret_value())
    path = settings.data / SECRET_KEY
    with _in_data_folder(settings):
        if not path.exists():
            # A link appears whole or not at all, and of processes that race, one makes it.
            with tempfile.NamedTemporaryFile(dir=settings.data, buffering=0) as draft:
                draft.write(secrets.token_hex(32).encode())
                sync_to_drive(draft.fileno())
                with suppress(FileExistsError):
                    path.hardlink_to(draft.name)
            sync_folder(settings.data)
        secret = path.read_bytes().strip()
    if not secret:
        raise SetupError(f"{path} is empty. Copy it from a backup, or set FRAGLINE_SECRET_KEY.")
    return secret


@contextmanager
def _in_data_folder(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot use {settings.data}: {error.strerror}. Check FRAGLINE_DATA or --data."
        raise SetupError(message) from error
