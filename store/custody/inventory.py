"""The blobs that a database names, and the hashes that their bytes must have."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, select, union

from store.blobs import Item, file_id_of
from store.database import Database, Reader
from store.database.schema import (
    AttachmentRow,
    FragmentRow,
    FrameRow,
    PartRow,
    attachments,
    files,
    fragments,
    frames,
    parts,
    runs,
    steps,
)
from store.media.integrity import item_of

_FILES_PER_READ = 500
_IS_KEPT = files.c.status != "deleted"


class NamedBlob(NamedTuple):
    key: str
    items: Sequence[Item]
    may_hold_more: bool  # frames that another attempt had stored first

    @property
    def byte_size(self) -> int:
        return max(item.extent.offset + item.extent.size for item in self.items)


async def kept_file_ids(database: Database) -> AsyncIterator[str]:
    """Yield file ids newest first, as the blobs of open uploads are the first to change."""
    newest = select(files.c.id).where(_IS_KEPT).order_by(files.c.id.desc()).limit(_FILES_PER_READ)
    page = await database.read(Reader.values, str, newest)
    while page:
        for file_id in page:
            yield file_id
        page = await database.read(Reader.values, str, newest.where(files.c.id < page[-1]))


def blobs_of(reader: Reader, file_id: str) -> list[NamedBlob]:
    rows: list[PartRow | FragmentRow | FrameRow | AttachmentRow] = [
        *reader.all(AttachmentRow, select(attachments).filter_by(file_id=file_id)),
        *reader.all(PartRow, select(parts).filter_by(file_id=file_id).order_by(parts.c.start)),
        *reader.all(
            FragmentRow, select(fragments).filter_by(file_id=file_id).order_by(fragments.c.number)
        ),
        *reader.all(FrameRow, select(frames).where(_is_frame_of(file_id))),
    ]
    by_key = defaultdict(list)
    for row in rows:
        by_key[row.blob_key, isinstance(row, FrameRow)].append(item_of(row))
    return [NamedBlob(key, items, is_frames) for (key, is_frames), items in by_key.items()]


def named_keys(reader: Reader, file_id: str) -> set[str]:
    return set(reader.values(str, union(*_naming(file_id))))


def is_named(reader: Reader, key: str) -> bool:
    queries = _naming(file_id_of(key))
    return any(reader.exists(query.filter_by(blob_key=key).limit(1)) for query in queries)


def _naming(file_id: str) -> list[Select[str]]:
    """Return a query for each table that names blobs. The sweep removes what none finds."""
    return [
        select(attachments.c.blob_key).filter_by(file_id=file_id),
        select(parts.c.blob_key).filter_by(file_id=file_id),
        select(fragments.c.blob_key).filter_by(file_id=file_id),
        select(frames.c.blob_key).where(_is_frame_of(file_id)),
    ]


def _is_frame_of(file_id: str) -> ColumnElement[bool]:
    return frames.c.step_id.in_(select(steps.c.id).join(runs).where(runs.c.file_id == file_id))
