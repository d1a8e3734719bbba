"""Copies blobs and rows from one store to another, whatever their back ends."""

import tempfile
from pathlib import Path

from sqlalchemy import Connection, func, select

from store.blobs import Blobs
from store.custody.inventory import NamedBlob
from store.custody.verify import Harmed, harmed_in
from store.database.rows import metadata
from store.database.schema import events, findings
from store.media.integrity import HASH_BYTES, matches

_ROWS_AT_ONCE = 200  # an output may have megabytes


async def copy_blob(source: Blobs, target: Blobs, blob: NamedBlob, scratch: Path) -> Harmed:
    """Copy a blob, and return the items of which the target still has no good copy.

    A good copy of an item that is already there stays, whatever has become of the source.
    """
    if not (lacking := await harmed_in(target, blob)):
        return {}
    with tempfile.SpooledTemporaryFile(HASH_BYTES, dir=str(scratch)) as copy:
        harmed = await harmed_in(source, blob, copy)
        # Altered bytes may be all that is left of the footage, so they are better than none.
        if "missing" in lacking.values() and copy.tell():
            await target.put(blob.key, copy)
        elif gained := lacking.keys() - harmed.keys():
            for item in harmed.keys() - lacking.keys():
                copy.seek(item.extent.offset)
                await matches(target, item, copy.write)
            await target.mend(blob.key, copy, sorted(item.extent for item in gained))
    return {item: harm for item, harm in harmed.items() if item in lacking}


def copy_rows(source: Connection, target: Connection) -> None:
    """Copy all rows between present schemas, bar events: every consumer also looks for work."""
    for table in metadata.sorted_tables:
        if table is not events:
            streamed = table.select().execution_options(yield_per=_ROWS_AT_ONCE)
            for rows in source.execute(streamed).mappings().partitions():
                target.execute(table.insert(), [dict(row) for row in rows])
    if target.dialect.name == "postgresql":  # which does not count on from the rows that it has
        counter = func.pg_get_serial_sequence(findings.name, "id")
        target.execute(select(func.setval(counter, func.max(findings.c.id))))
