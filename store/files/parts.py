"""Parts: bytes of an upload that are stored as they came, and are in no fragment.

They are the beginning of a fragment that is not whole yet, what follows a file's last fragment, or
all of a file in another format.
"""

from collections.abc import Sequence

from sqlalchemy import bindparam, func, select

from store.blobs import Extent
from store.database import Reader, Transaction
from store.database.schema import FileRow, PartRow, parts
from store.errors import BlobMissingError

PARTS_PER_READ = 256

_OF_FILE = parts.c.file_id == bindparam("file_id")
_FIRST_START = select(func.coalesce(func.max(parts.c.start), 0)).where(
    _OF_FILE, parts.c.start <= bindparam("offset")
)
_PARTS_FROM = (
    select(parts)
    .where(_OF_FILE, parts.c.start >= _FIRST_START.correlate(None).scalar_subquery())
    .order_by(parts.c.start)
    .limit(bindparam("count"))
)
_DELETE = parts.delete().where(_OF_FILE).returning(*parts.c["blob_key", "blob_offset", "byte_size"])


def parts_owner_id(file: FileRow) -> str:
    """Return the file that holds the parts. The cameras of a recording share the first one's."""
    return file.first_camera_id or file.id


def parts_from(
    reader: Reader, file_id: str, offset: int, count: int = PARTS_PER_READ
) -> Sequence[PartRow]:
    """Return the part that holds that byte of the upload, and the next few."""
    rows = reader.all(PartRow, _PARTS_FROM, file_id=file_id, offset=offset, count=count)
    if not rows or not rows[0].start <= offset < rows[0].start + rows[0].byte_size:
        raise BlobMissingError("The upload was changed or deleted while it was being read.")
    return rows


def delete_parts(tx: Transaction, file: FileRow) -> list[Extent]:
    """Delete a file's parts and return where they lay. Any that stay are left to the sweep."""
    rows = tx.all(tuple[str, int, int], _DELETE, file_id=file.id) if file.part_bytes else []
    return [Extent(*row) for row in rows]
