"""Copies blobs and rows from one store to another, whatever their back ends."""

import tempfile
from pathlib import Path

from sqlalchemy import Connection, func, select

from store.blobs import Blobs
from store.custody.inventory import NamedBlob
from store.custody.verify import Problem, problems_of
from store.database.rows import metadata
from store.database.schema import events, findings
from store.media.integrity import HASH_BYTES

_ROWS_AT_ONCE = 200  # an output may have megabytes


async def copy_blob(source: Blobs, target: Blobs, blob: NamedBlob, scratch: Path) -> list[Problem]:
    """Copy a blob. A good copy that is already there stays, whatever has become of the source."""
    had = await problems_of(target, blob)
    if not had:
        return []
    with tempfile.SpooledTemporaryFile(HASH_BYTES, dir=str(scratch)) as copy:
        problems = await problems_of(source, blob, copy)
        is_absent = had[0].problem == "missing"
        # Altered bytes may be all that is left of the footage, so they are better than none.
        if not problems or (is_absent and copy.tell()):
            await target.delete([blob.key])
            await target.put(blob.key, copy)
    return problems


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
