"""The blobs that a database names, and the hashes that their bytes must have."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from sqlalchemy import select

from store.blobs import file_id_of
from store.database import Database, Reader
from store.integrity import frame_name, name_of
from store.tables import files, fragments, frames, parts, runs, steps

_FILES_PER_READ = 500
_IS_KEPT = files.c.status != "deleted"


class Item(NamedTuple):
    """An init, a fragment, a part or a frame."""

    name: str
    offset: int  # in its blob
    byte_size: int
    sha256: str | None  # an earlier release did not hash frames


class NamedBlob(NamedTuple):
    key: str
    items: Sequence[Item]
    is_one_item: bool  # so nothing may follow it

    @property
    def byte_size(self) -> int:
        return max(item.offset + item.byte_size for item in self.items)


async def kept_file_ids(database: Database) -> AsyncIterator[str]:
    """Newest first, as the blobs of open uploads are the first to change."""
    newest = select(files.c.id).where(_IS_KEPT).order_by(files.c.id.desc()).limit(_FILES_PER_READ)
    page = await database.read(Reader.all, newest)
    while page:
        for row in page:
            yield row.id
        page = await database.read(Reader.all, newest.where(files.c.id < page[-1].id))


def blobs_of(reader: Reader, file_id: str) -> list[NamedBlob]:
    rows = [
        *reader.all(select(parts).filter_by(file_id=file_id).order_by(parts.c.start)),
        *reader.all(select(fragments).filter_by(file_id=file_id).order_by(fragments.c.number)),
    ]
    named = [
        NamedBlob(r.blob_key, [Item(name_of(r), 0, r.byte_size, r.sha256)], True) for r in rows
    ]
    its_steps = select(steps.c.id).join(runs).where(runs.c.file_id == file_id)
    by_key = defaultdict(list)
    for row in reader.all(select(frames).where(frames.c.step_id.in_(its_steps))):
        by_key[row.blob_key].append(
            Item(frame_name(row), row.blob_offset, row.byte_size, row.sha256)
        )
    return named + [NamedBlob(key, items, False) for key, items in by_key.items()]


def is_named(reader: Reader, key: str) -> bool:
    file_id = file_id_of(key)
    its_steps = select(steps.c.id).join(runs).where(runs.c.file_id == file_id)
    naming = (
        select(parts.c.blob_key).filter_by(file_id=file_id, blob_key=key),
        select(fragments.c.blob_key).filter_by(file_id=file_id, blob_key=key),
        select(frames.c.blob_key).filter_by(blob_key=key).where(frames.c.step_id.in_(its_steps)),
    )
    return any(reader.first(query.limit(1)) for query in naming)
