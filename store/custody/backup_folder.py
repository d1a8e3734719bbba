"""A backup's folder: a data folder, with a note that says that it is a backup and of what.

The database is put in place last, in one rename. So a backup that was interrupted has no database,
or still has that of the one before, whose blobs are all there.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from store.disk.durability import sync_folder, sync_to_drive
from store.disk.file_lock import try_lock
from store.errors import SetupError

DATABASE = "fragline.db"
MEDIA = "media"
SECRET_KEY = "secret.key"
NOTE = "backup.json"

_LOCK = "backup.lock"
_DRAFT = ".partial"
_OF_AN_EMPTY_FOLDER = {_LOCK, NOTE + _DRAFT, "lost+found"}


def check_not_half_made(folder: Path) -> None:
    if (folder / NOTE).exists() and not (folder / DATABASE).exists():
        raise SetupError(f"{folder} is a backup that did not finish. Run fragline backup again.")


def adopt(folder: Path) -> None:
    """Turn a backup into a data folder, which no later backup may overwrite."""
    if (folder / NOTE).exists():
        with locked(folder):
            (folder / NOTE).unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    if (lock := try_lock(folder / _LOCK)) is None:
        raise SetupError(f"A backup is being written to {folder}. Wait until it ends.")
    with lock:
        yield


@contextmanager
def taken_for_backup(folder: Path, data: Path, installation: str) -> Iterator[None]:
    """Hold a folder that is new, empty, or an earlier backup of the same installation."""
    if folder.resolve().is_relative_to(data.resolve()):
        raise SetupError(f"{folder} is in the data folder. Choose a place outside it.")
    if folder.exists() and not folder.is_dir():
        raise SetupError(f"{folder} is not a folder.")
    folder.mkdir(mode=0o700, exist_ok=True)
    if (folder / NOTE).exists():
        if _installation_of(folder) != installation:
            raise SetupError(
                f"{folder} is a backup of another installation. Choose another folder."
            )
    elif {path.name for path in folder.iterdir()} - _OF_AN_EMPTY_FOLDER:
        raise SetupError(f"{folder} is neither empty nor a backup. Choose another folder.")
    folder.chmod(0o700)
    with locked(folder):
        if not (folder / NOTE).exists():
            write_note(folder, installation)
            sync_folder(folder.absolute().parent)
        yield


def write_note(folder: Path, installation: str, **facts: Any) -> None:
    note = {"installation": installation, **facts}
    write_private(folder / NOTE, orjson.dumps(note, option=orjson.OPT_INDENT_2) + b"\n")


def write_private(path: Path, data: bytes) -> None:
    draft = new_draft(path)
    draft.write_bytes(data)
    put_in_place(draft, path)


def new_draft(path: Path) -> Path:
    """Return an empty file beside it that only its owner reads."""
    draft = path.with_name(path.name + _DRAFT)
    draft.unlink(missing_ok=True)
    _remove_logs(draft)
    draft.touch(mode=0o600)
    return draft


def put_in_place(draft: Path, path: Path) -> None:
    with draft.open("rb") as file:
        sync_to_drive(file.fileno())
    _remove_logs(path)
    draft.replace(path)
    sync_folder(path.parent)


def _remove_logs(path: Path) -> None:
    # SQLite would play an old log into the new database.
    for ending in ("-wal", "-shm", "-journal"):
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _installation_of(folder: Path) -> object:
    with suppress(orjson.JSONDecodeError, KeyError, TypeError):
        return orjson.loads((folder / NOTE).read_bytes())["installation"]
    return None
