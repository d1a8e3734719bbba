"""Backing a store up into a folder while it is in use, and restoring that into an empty one."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, ColumnElement, Connection, NullPool, Table, create_engine, select

from api.server.backends import secret_key
from api.server.settings import Settings
from scheduler.control.delete import delete_file
from store.access.audit import Actor
from store.blobs import Blobs, Extent, file_id_of
from store.blobs.folder import FolderBlobs
from store.clock.times import iso_time
from store.custody import backup_folder
from store.custody.backup_folder import DATABASE, MEDIA, NOTE, SECRET_KEY
from store.custody.copying import copy_blob, copy_rows
from store.custody.inventory import NamedBlob, blobs_of, is_frame_of, kept_file_ids, named_bytes
from store.custody.purge import erase_traces
from store.custody.verify import Tally, count_unless_gone, for_each
from store.database import Database, Reader, Transaction
from store.database.migrations import migrate
from store.database.schema import FileRow, facts, files, frames, orgs, parts
from store.database.sqlite.database import SqliteDatabase
from store.database.timekeeper import CLOCK_FACTS
from store.errors import SetupError
from store.events.table import ROUTES
from store.files import byte_streams, fragments
from store.files.model import load_file, lock_family, lock_file
from store.installation import media_mark, put_media_mark
from store.store import Store

_ACTOR = Actor("backup")


async def back_up(store: Store, data: Path, secret: bytes, folder: Path, tally: Tally) -> None:
    """Back the store up into a folder."""
    # The rows are of one moment. Stored bytes never change, so they can be copied afterwards.
    mark, blobs = await store.database.read(media_mark), FolderBlobs(folder / MEDIA)
    with backup_folder.taken_for_backup(folder, data, mark):
        await blobs.open()
        draft, taken_at = backup_folder.new_draft(folder / DATABASE), store.database.clock()
        await _snapshot(store.database, draft)
        async with _opened(draft, store) as snapshot:
            async for file_id in kept_file_ids(snapshot):
                await _back_up_file(store, snapshot, blobs, file_id, folder, tally)
        await put_media_mark(blobs, mark)
        backup_folder.write_private(folder / SECRET_KEY, secret)
        backup_folder.put_in_place(draft, folder / DATABASE)
        counts = {"file_count": tally.file_count, "problem_count": len(tally.problems)}
        backup_folder.write_note(folder, mark, taken_at=iso_time(taken_at), **counts)
        async with _opened(folder / DATABASE, store) as snapshot:
            await _prune(snapshot, blobs, mark)


async def restore(store: Store, settings: Settings, folder: Path, tally: Tally) -> None:
    """Restore a backup into an empty store."""
    # The rows come last and at once, so one that was interrupted can be run again.
    await store.database.read(_check_empty)
    _adopt_secret(settings, (folder / SECRET_KEY).read_bytes().strip())
    blobs = FolderBlobs(folder / MEDIA)

    async def copy(blob: NamedBlob) -> None:
        tally.add(blob, await copy_blob(blobs, store.blobs, blob, settings.data))

    # A copy, as opening the database of an earlier release migrates it.
    path = backup_folder.new_draft(settings.data / "restored.db")
    try:
        await asyncio.to_thread(shutil.copyfile, folder / DATABASE, path)
        async with _opened(path, store) as snapshot:
            async for file_id in kept_file_ids(snapshot):
                await for_each(await snapshot.read(blobs_of, file_id), copy)
                tally.file_count += 1
            await put_media_mark(store.blobs, await snapshot.read(media_mark))
        await store.database.write(_take_rows, path)
    finally:
        path.unlink()


def mending_from(
    folder: Path, store: Store, scratch: Path
) -> Callable[[NamedBlob], Awaitable[object]]:
    """Return what gives a blob of the store the good bytes that a backup has of it."""
    check_is_backup(folder)
    return lambda blob: copy_blob(FolderBlobs(folder / MEDIA), store.blobs, blob, scratch)


def check_is_backup(folder: Path) -> None:
    if not (folder / NOTE).is_file():
        raise SetupError(f"{folder} is not a backup: it has no {NOTE}.")
    backup_folder.check_not_half_made(folder)


async def _snapshot(database: Database, path: Path) -> None:
    def copy(reader: Reader) -> None:
        with _connected(path) as target:
            migrate(target)
            copy_rows(reader.connection, target)

    await (database.copy_to(path) if isinstance(database, SqliteDatabase) else database.read(copy))


async def _back_up_file(
    store: Store, snapshot: Database, blobs: Blobs, file_id: str, scratch: Path, tally: Tally
) -> None:
    # What has gone from the store for a good reason since the snapshot goes from that too.
    gone: list[Extent] = []

    async def copy(blob: NamedBlob) -> None:
        harmed = await copy_blob(store.blobs, blobs, blob, scratch)
        gone.extend(await count_unless_gone(store.database, blob, harmed, tally))

    await for_each(await snapshot.read(blobs_of, file_id), copy)
    if gone and (await store.database.read(load_file, file_id)).status == "deleted":
        await erase_traces(snapshot, await snapshot.write(_delete, file_id))
        return
    if gone:
        await snapshot.write(_do_without, file_id, gone)
    tally.file_count += 1


def _delete(tx: Transaction, file_id: str) -> list[FileRow]:
    family = lock_family(tx, file_id)
    for file in family:  # as it was deleted, any hold had been released
        tx.update(files, file.id, hold=None, inherited_hold=None)
    return delete_file(tx, family[0].org_id, file_id, _ACTOR)


def _do_without(tx: Transaction, file_id: str, gone: list[Extent]) -> None:
    # An open upload goes back to its last whole fragment, from where its sender resumes.
    file = lock_file(tx, file_id)
    places = {(key, offset) for key, offset, _ in gone}

    def lying_there(table: Table, is_its_own: ColumnElement[bool]) -> list[tuple[Any, ...]]:
        placed = select(table.c.blob_key, table.c.blob_offset, *table.primary_key)
        rows = tx.all(tuple[Any, ...], placed.where(is_its_own))
        return [row[2:] for row in rows if row[:2] in places]

    for step_id, t_ms in lying_there(frames, is_frame_of(file_id)):
        tx.execute(frames.delete().filter_by(step_id=step_id, t_ms=t_ms))
    if lying_there(parts, parts.c.file_id == file_id):
        offset = file.received_bytes - file.part_bytes
        byte_streams.move_past(tx, file, offset, has_init=file.init_key is not None)
    if file.held_count and file.status == "receiving":
        fragments.forget_held(tx, file_id)


async def _prune(snapshot: Database, blobs: Blobs, mark: str) -> None:
    """Remove the blobs that only an earlier backup named, such as those of deleted files."""
    async for file_id, listed in blobs.by_file():
        if file_id == file_id_of(mark):
            continue
        if named := await snapshot.read(named_bytes, file_id):
            await blobs.delete([blob.key for blob in listed if blob.key not in named])
        else:
            await blobs.delete_file(file_id)


def _check_empty(reader: Reader) -> None:
    # A start that was refused has stored nothing but its clock.
    any_fact = select(facts).where(facts.c.name.not_in(CLOCK_FACTS)).limit(1)
    if reader.exists(select(orgs).limit(1)) or reader.exists(any_fact):
        raise SetupError(
            "This database has been used. Restore into a new one, before any server starts on it."
        )


def _adopt_secret(settings: Settings, secret: bytes) -> None:
    # Without it, the secrets of endpoints and webhooks could not be read.
    if settings.secret_key is None:
        backup_folder.write_private(settings.data / SECRET_KEY, secret)
    elif secret_key(settings).strip() != secret:
        raise SetupError(f"Set FRAGLINE_SECRET_KEY to what is in the backup's {SECRET_KEY}.")


def _take_rows(tx: Transaction, path: Path) -> None:
    _check_empty(tx)
    tx.execute(facts.delete())
    with _connected(path) as source:
        copy_rows(source, tx.connection)


@asynccontextmanager
async def _opened(path: Path, store: Store) -> AsyncIterator[SqliteDatabase]:
    database = SqliteDatabase(path, ROUTES, clock=store.database.clock)
    try:
        await database.open()
        yield database
    finally:
        await database.close()


@contextmanager
def _connected(path: Path) -> Iterator[Connection]:
    url = URL.create("sqlite", database=str(path))
    with create_engine(url, poolclass=NullPool, hide_parameters=True).begin() as connection:
        yield connection
