"""What a database remembers of the services around it, to catch wrong settings."""

import re

from sqlalchemy import select

from fragline.validation import UUID_PATTERN
from store.blobs import Blobs, new_key
from store.database import Database, Reader, Transaction
from store.database.schema import FactRow, facts, files
from store.errors import BlobMissingError, SetupError, StoreUnavailableError

API_ADDRESS = "api_address"  # of the latest process to start with that role
_MEDIA_MARK = "media_mark"
_MARK_TEXT = b"Fragline checks at start that this is here. Keep it.\n"


def recall(reader: Reader, name: str) -> str | None:
    value: str | None = reader.value(select(facts.c.value).filter_by(name=name))
    return value


def remember(tx: Transaction, name: str, value: str) -> str | None:
    """Store a fact unless it has a value already, and return the value that stays."""
    tx.insert_missing(facts, [{"name": name, "value": value}])
    return recall(tx, name)


def overwrite(tx: Transaction, name: str, value: str) -> None:
    if remember(tx, name, value) != value:
        tx.update(facts, name, value=value)


async def check_media_belongs(database: Database, blobs: Blobs) -> None:
    """Stop the start unless this database's media is here."""
    # A process with other media than its peers would acknowledge what they cannot read.
    advice = "Check FRAGLINE_S3_URL, or without it FRAGLINE_DATA."
    try:
        key = await database.read(recall, _MEDIA_MARK)
        if key is None:
            await _check_database_not_lost(database, blobs)
            own = new_key("installation")
            await blobs.put(own, [_MARK_TEXT])
            if (key := await database.write(remember, _MEDIA_MARK, own)) != own:
                await blobs.delete([own])
        await blobs.read(str(key), 0, 1)
    except BlobMissingError:
        message = f"This database keeps its media elsewhere: {key} is not here. {advice}"
        raise SetupError(message) from None
    except StoreUnavailableError as error:
        raise SetupError(f"{error} {advice}") from error


async def _check_database_not_lost(database: Database, blobs: Blobs) -> None:
    """Refuse a new database beside media, which would look like an installation with no files."""
    async for file_id, _ in blobs.by_file():
        if not re.fullmatch(UUID_PATTERN, file_id):
            continue
        # Read after the listing, as a peer that started first may have taken uploads since.
        if await database.read(lambda reader: reader.exists(select(files.c.id).limit(1))):
            return
        raise SetupError(
            f"There is stored media, such as that of file {file_id}, and the database knows no "
            "file: it was lost, or is another one. Put the right database back, or run "
            "'fragline restore BACKUP'. To start afresh, move the media away or choose a new place."
        )


def media_mark(reader: Reader) -> str:
    """Return the key of the blob that tells this installation's media from any other's."""
    return str(reader.one(FactRow, select(facts).filter_by(name=_MEDIA_MARK)).value)


async def put_media_mark(blobs: Blobs, key: str) -> None:
    """Put the installation's mark into a copy of its media."""
    try:
        await blobs.read(key, 0, 1)
    except BlobMissingError:
        await blobs.put(key, [_MARK_TEXT])
