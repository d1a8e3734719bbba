"""Rehashes one file from the store, so that its sender knows whether its own copy may go."""

import asyncio
import hashlib
from collections.abc import Callable
from typing import NamedTuple

from sqlalchemy import select

from fragline.errors import Refusal
from store.blobs import Blobs
from store.database import Reader
from store.database.schema import MOOV_INDEX, FileRow, FragmentRow, PartRow, files, fragments
from store.errors import BlobMissingError
from store.files.model import check_not_deleted, load_file, recording_ids
from store.media.content import content_bytes, page_of_pieces
from store.media.integrity import MediaDamagedError, item_of, matches
from store.paging import PageRequest
from store.store import Store

_PIECES_PER_READ = 200


class ContentHash(NamedTuple):
    sha256: str
    byte_size: int
    began_at_ms: int


class ContentHasher:
    """Hashes a file once at a time. A request that timed out and comes again joins that pass."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._passes: dict[tuple[str, int], asyncio.Task[ContentHash]] = {}

    async def rehash(self, file: FileRow) -> ContentHash:
        """Return the hash of the file's content, or raise `media_damaged`."""
        key = (check_not_deleted(file).id, content_bytes(file))
        if key not in self._passes:
            self._passes[key] = asyncio.create_task(self._rehash_unless_deleted(file))
            self._passes[key].add_done_callback(lambda _: self._passes.pop(key))
        return await asyncio.shield(self._passes[key])

    async def sha256_of(self, file: FileRow) -> str | None:
        """Return the hash of a ready file, which is then kept for when the file is gone."""
        if file.content_sha256 or file.status != "ready":
            return file.content_sha256
        sha256 = (await self.rehash(file)).sha256
        await self._store.database.write(
            lambda tx: tx.update(files, file.id, content_sha256=sha256)
        )
        return sha256

    async def _rehash_unless_deleted(self, file: FileRow) -> ContentHash:
        try:
            return await _rehash(self._store, file)
        except (BlobMissingError, MediaDamagedError) as error:
            check_not_deleted(await self._store.database.read(load_file, file.id))
            raise Refusal("media_damaged", str(error)) from None


async def _rehash(store: Store, file: FileRow) -> ContentHash:
    began_at_ms, size = store.database.clock(), content_bytes(file)
    whole, offset = hashlib.sha256(), 0
    while offset < size:
        asked = PageRequest(_PIECES_PER_READ, offset)
        _, page = await store.database.read(page_of_pieces, file, asked)
        if not page.rows:
            raise BlobMissingError(f"Nothing is stored of file {file.id} from byte {offset}.")
        for row in page.rows:
            await _check(store.blobs, row, whole.update)
            offset += row.byte_size
    # What was made from the original is what plays, and nothing makes it again.
    for file_id in recording_ids(file) if file.is_kept_whole else ():
        number = MOOV_INDEX
        while rows := await store.database.read(_fragments_from, file_id, number):
            for row in rows:
                await _check(store.blobs, row, lambda _: None)
            number = rows[-1].number + 1
    return ContentHash(whole.hexdigest(), size, began_at_ms)


def _fragments_from(reader: Reader, file_id: str, first: int) -> list[FragmentRow]:
    query = select(fragments).filter_by(file_id=file_id).where(fragments.c.number >= first)
    return reader.all(FragmentRow, query.order_by(fragments.c.number).limit(_PIECES_PER_READ))


async def _check(blobs: Blobs, row: FragmentRow | PartRow, take: Callable[[bytes], None]) -> None:
    blobs.forget([row.blob_key])  # a copy in this process says nothing of the store
    if not await matches(blobs, item := item_of(row), take):
        raise MediaDamagedError(item)
