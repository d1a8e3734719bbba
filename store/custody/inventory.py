"""The blobs that a database names, and the hashes that their bytes must have."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select, union_all

from store.blobs import Extent, Item, is_pack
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
    items: Sequence[Item]  # in the order in which they lie
    may_hold_more: bool  # than rows name, as a pack may, or a batch of frames

    @property
    def byte_size(self) -> int:
        return max(item.extent.end for item in self.items)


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
        *reader.all(FrameRow, select(frames).where(is_frame_of(file_id))),
    ]
    by_key = defaultdict(list)
    for row in rows:
        by_key[row.blob_key, isinstance(row, FrameRow)].append(item_of(row))
    return [
        NamedBlob(key, sorted(items, key=lambda item: item.extent), is_frames or is_pack(key))
        for (key, is_frames), items in by_key.items()
    ]


def named_extents(reader: Reader, file_id: str) -> set[Extent]:
    return {item.extent for blob in blobs_of(reader, file_id) for item in blob.items}


def named_bytes(reader: Reader, file_id: str) -> dict[str, int]:
    """Return how many bytes of each of a file's blobs its rows name. The sweep removes the rest."""
    owned = [(table, table.c.file_id == file_id) for table in (attachments, parts, fragments)]
    sums = (
        select(table.c.blob_key, func.sum(table.c.byte_size)).where(is_its).group_by("blob_key")
        for table, is_its in (*owned, (frames, is_frame_of(file_id)))
    )
    totals = Counter[str]()
    for key, byte_count in reader.all(tuple[str, int], union_all(*sums)):
        totals[key] += int(byte_count)
    return totals


def is_frame_of(file_id: str) -> ColumnElement[bool]:
    return frames.c.step_id.in_(select(steps.c.id).join(runs).where(runs.c.file_id == file_id))
