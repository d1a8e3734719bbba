"""Deletes files that are older than the operator keeps them."""

import asyncio
import logging

from sqlalchemy import bindparam, text

from scheduler.control.delete import delete_file
from store.access.audit import Actor
from store.database import Database, Reader, Row, Transaction, select_as
from store.database.rows import JsonObject
from store.database.schema import FileRow, files
from store.files.model import hold_on, lock_family
from store.runs.model import open_run_ids
from store.states import FileState

log = logging.getLogger(__name__)

FILES_PER_READ = 200

_ACTOR = Actor("retention")
_LONGEST_PAUSE_S = 60.0


class _KeptFile(Row):
    id: str
    status: FileState
    hold: JsonObject | None
    inherited_hold: JsonObject | None
    created_at_ms: int
    advanced_at_ms: int | None


_KEPT = (
    select_as(_KeptFile, files)
    # Spelled out, or no database could tell that the index `kept_files` holds them all.
    .where(text("status <> 'deleted'"), files.c.id > bindparam("after"))
    .order_by(files.c.id)
    .limit(FILES_PER_READ)
)


def has_expired(file: FileRow | _KeptFile, cutoff_ms: int) -> bool:
    """Return whether a file is past its retention."""
    # Age counts from its last media, or a slow upload could be deleted as it ends.
    has_settled = file.status in ("ready", "failed")
    return has_settled and max(file.created_at_ms, file.advanced_at_ms or 0) <= cutoff_ms


async def expire_for_ever(database: Database, retention_ms: int) -> None:
    while True:
        if count := await expire_files(database, retention_ms):
            log.info("Deleted %d files that had passed their retention", count)
        await asyncio.sleep(min(max(1, retention_ms / 10_000), _LONGEST_PAUSE_S))


async def expire_files(database: Database, retention_ms: int) -> int:
    """Delete expired files, oldest first, up to the first young one, and return their count."""
    cutoff_ms, after, count = database.clock() - retention_ms, "", 0
    while page := await database.read(Reader.all, _KeptFile, _KEPT, after=after):
        for file in page:
            if not (file.hold or file.inherited_hold) and has_expired(file, cutoff_ms):
                count += await database.write(_expire, file.id, cutoff_ms)
        if page[-1].created_at_ms > cutoff_ms:
            break
        after = page[-1].id
    return count


def _expire(tx: Transaction, file_id: str, cutoff_ms: int) -> bool:
    """Delete an expired file, and its copies however young, as they show the same footage."""
    family = lock_family(tx, file_id)  # under which no hold is placed and no run begins
    is_needed = any(hold_on(each) or open_run_ids(tx, each.id) for each in family)
    if is_needed or not has_expired(family[0], cutoff_ms):
        return False
    delete_file(tx, family[0].org_id, file_id, _ACTOR)
    return True
