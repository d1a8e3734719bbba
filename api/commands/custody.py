"""`fragline verify`, `backup` and `restore`. They work on the store itself."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.commands.common import DataFolder
from fragline.cli.common import AsJson, in_loop
from fragline.cli.output import print_json, print_rows, printable, say
from fragline.errors import FraglineError

if TYPE_CHECKING:
    from api.server.settings import Settings
    from store.custody.verify import Tally
    from store.store import Store

_PROGRESS_EVERY_S = 2.0


@in_loop
async def verify(
    file_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE_ID]...", help="Default: every file.")
    ] = None,
    mend: Annotated[
        Path | None,
        typer.Option(metavar="BACKUP", readable=False, help="Mend what is wrong from this backup."),
    ] = None,
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Rehash stored media. Exits with 1 if anything is missing or altered."""
    from api.server.backups import mending_from
    from api.server.settings import load_settings
    from store.custody.inventory import kept_file_ids
    from store.custody.verify import Tally, verify_files
    from store.files.model import find_file

    async def asked() -> AsyncIterator[str]:
        for file_id in dict.fromkeys(each.lower() for each in file_ids or ()):
            file = await store.database.read(find_file, printable(file_id))
            if file is None or file.status == "deleted":
                raise FraglineError(
                    f"File {file_id} {'was deleted' if file else 'does not exist'}."
                )
            yield file_id

    settings, tally = load_settings(data=data), Tally()
    async with _existing_store(settings) as store:
        wanted = asked() if file_ids else kept_file_ids(store.database)
        mending = mending_from(mend, store, settings.data) if mend else None
        await _with_progress(verify_files(store, wanted, tally, mending), tally)
    _report("Verified", tally, as_json)


@in_loop
async def backup(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DEST", readable=False, help="A new or empty folder, or an earlier backup."
        ),
    ],
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Make a consistent, verified copy of everything, while the server runs."""
    from api.server.backends import secret_key
    from api.server.backups import back_up
    from api.server.settings import load_settings
    from store.custody.backup_folder import SECRET_KEY
    from store.custody.verify import Tally

    settings, tally = load_settings(data=data), Tally()
    os.umask(0o077)
    async with _existing_store(settings) as store:
        if not (settings.secret_key or (settings.data / SECRET_KEY).exists()):
            raise FraglineError("Set FRAGLINE_SECRET_KEY as it is for the server.")
        work = back_up(store, settings.data, secret_key(settings), folder, tally)
        await _with_progress(work, tally)
    _report("Backed up", tally, as_json)


@in_loop
async def restore(
    folder: Annotated[
        Path, typer.Argument(metavar="BACKUP", readable=False, help="Made by fragline backup.")
    ],
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Copy a backup into a new data folder, or into a new database and bucket."""
    from api.server import backups
    from api.server.backends import visited_store
    from api.server.settings import load_settings
    from store.custody.verify import Tally

    settings, tally = load_settings(data=data), Tally()

    async def work() -> None:
        backups.check_is_backup(folder)
        async with visited_store(settings) as store:
            await backups.restore(store, settings, folder, tally)

    await _with_progress(work(), tally)
    _report("Restored", tally, as_json)


@asynccontextmanager
async def _existing_store(settings: "Settings") -> AsyncIterator["Store"]:
    # A mistyped folder must not pass for an installation with nothing wrong in it.
    from api.server.backends import check_installed, visited_store
    from store.installation import check_media_belongs

    check_installed(settings)
    async with visited_store(settings) as store:
        await check_media_belongs(store.database, store.blobs)
        yield store


async def _with_progress(work: Awaitable[None], tally: "Tally") -> None:
    from sqlalchemy.exc import DBAPIError

    from store.loops import run_until_one_ends

    async def tell() -> None:
        while True:
            await asyncio.sleep(_PROGRESS_EVERY_S)
            say(f"So far: {_amounts(tally)}")

    try:
        await run_until_one_ends(work, tell())
    except OSError as error:
        raise FraglineError(
            f"Cannot use {error.filename or 'a file'}: {error.strerror}."
        ) from error
    except DBAPIError as error:
        raise FraglineError(f"A database failed: {error.orig}.") from error


def _amounts(tally: "Tally") -> str:
    return f"{tally.file_count} files, {tally.blob_count} blobs, {tally.byte_count / 1e6:,.1f} MB"


def _report(verb: str, tally: "Tally", as_json: bool) -> None:
    problems = sorted(tally.problems)
    if as_json:
        print_json(asdict(tally) | {"problems": [each._asdict() for each in problems]})
    else:
        print_rows((each.problem, each.file_id, each.what, each.blob_key) for each in problems)
    if tally.mended_count:
        say(f"{tally.mended_count} mended from the backup.")
    if tally.unhashed_count:
        say(f"{tally.unhashed_count} frames from an earlier release are there, and have no hash.")
    verdict = (
        f"{len(problems)} missing or altered." if problems else "Nothing is missing or altered."
    )
    say(f"{verb} {_amounts(tally)}. {verdict}", "red" if problems else "")
    if problems:
        raise typer.Exit(1)
