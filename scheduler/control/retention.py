"""Deletes files that are older than the operator keeps them.

Each file notes before when it cannot expire, so a pass looks only at new files and at old ones.
"""

import asyncio
import logging

from sqlalchemy import bindparam, select, text, tuple_

from scheduler.control.delete import delete_family
from scheduler.rules.retention import Retention
from store.access.audit import Actor
from store.access.shares import is_shared
from store.database import Database, Reader, Transaction
from store.database.schema import IS_KEPT, FileRow, clips, files
from store.files.model import hold_on, load_file, lock_family, recording_ids, sources_of
from store.installation import overwrite, recall
from store.runs.model import open_run_ids

log = logging.getLogger(__name__)

FILES_PER_READ = 200

_ACTOR = Actor("retention")
_LONGEST_PAUSE_S = 60.0
_NEVER_MS = 1 << 62
_RULES_FACT = "retention"
_PLACE = (files.c.kept_until_ms, files.c.id)
_DUE = (
    select(files)
    .where(text(IS_KEPT), files.c.kept_until_ms <= bindparam("now_ms"))
    .where(tuple_(*_PLACE) > tuple_(bindparam("after_ms"), bindparam("after_id")))
    .order_by(*_PLACE)
    .limit(FILES_PER_READ)
)
_LOCKED_DUE = _DUE.with_for_update(key_share=True, skip_locked=True)
_JUDGED = (
    select(files.c.id).where(text(IS_KEPT), files.c.kept_until_ms > 0).limit(FILES_PER_READ * 10)
)


def expiry_ms(reader: Reader, file: FileRow, retention: Retention) -> int:
    """Return when a file's retention ends, as it stands."""
    sources = sources_of(reader, file)
    if file.source_file_id:  # a render has no labels, and goes with its source
        return max(expiry_ms(reader, sources[0], retention), file.created_at_ms)
    if (kept_ms := retention.kept_ms(file.labels or {})) is None:
        return _NEVER_MS
    # Age counts from its last media, or a slow upload could be deleted as it ends. A clip is as
    # old as its footage, or clipping would be a way to keep that for longer.
    times_ms = (max(each.created_at_ms, each.advanced_at_ms or 0) for each in sources or [file])
    return max(times_ms) + kept_ms


async def expire_for_ever(database: Database, retention: Retention) -> None:
    while True:
        if count := await expire_files(database, retention):
            log.info("Deleted %d files that had passed their retention", count)
        await asyncio.sleep(min(max(1, (retention.shortest_ms or 0) / 10_000), _LONGEST_PAUSE_S))


async def expire_files(database: Database, retention: Retention) -> int:
    """Delete the files that have expired, and return their count."""
    if await database.read_inline(recall, _RULES_FACT) != repr(retention):
        while await database.write(_forget_some, retention):
            pass
    page = {"now_ms": database.clock(), "after_ms": -1, "after_id": ""}
    count = 0
    while await database.read_inline(Reader.exists, _DUE, **page):
        seen, expired_ids = await database.write(_judge_some, retention, page)
        for file_id in expired_ids:
            count += await database.write(_expire, file_id, retention)
        if not seen:
            break
        page |= {"after_ms": seen[-1].kept_until_ms, "after_id": seen[-1].id}
    return count


def _forget_some(tx: Transaction, retention: Retention) -> bool:
    """Forget what other rules said of some files, and return whether there may be more."""
    if tx.execute(
        files.update().where(files.c.id.in_(_JUDGED.correlate(None))).values(kept_until_ms=0)
    ):
        return True
    overwrite(tx, _RULES_FACT, repr(retention))
    return False


def _judge_some(
    tx: Transaction, retention: Retention, page: dict[str, object]
) -> tuple[list[FileRow], list[str]]:
    """Put off the next files that are still to be kept. Return all, and the ids of the others."""
    seen, expired_ids = tx.all(FileRow, _LOCKED_DUE, **page), []
    for file in seen:
        if (until_ms := expiry_ms(tx, file, retention)) > tx.now_ms:
            tx.update(files, file.id, kept_until_ms=until_ms)
        elif not hold_on(file) and _goes_by_itself(tx, file):
            expired_ids.append(file.id)
    return seen, expired_ids


def _goes_by_itself(reader: Reader, file: FileRow) -> bool:
    """A render goes with its source, unless a link has kept it for longer."""
    return not file.source_file_id or load_file(reader, file.source_file_id).status == "deleted"


def _expire(tx: Transaction, file_id: str, retention: Retention) -> bool:
    """Delete an expired file, and its renders however young, unless a link to one still lasts."""
    # Under these locks no hold is placed and no run begins. Its clips have their own retention.
    first, *_ = family = lock_family(tx, file_id, with_clips=False)
    is_needed = any(hold_on(each) or open_run_ids(tx, each.id) for each in family)
    has_expired = (
        first.status in ("ready", "failed") and expiry_ms(tx, first, retention) <= tx.now_ms
    )
    shared = [each for each in family if is_shared(tx, each.id)]
    is_needed |= any(each.id in recording_ids(first) for each in shared)
    if is_needed or not has_expired or _is_to_be_clipped(tx, first):
        return False
    delete_family(tx, [each for each in family if each not in shared], file_id, _ACTOR)
    return True


def _is_to_be_clipped(reader: Reader, file: FileRow) -> bool:
    if file.stream is None or file.recorded_at_ms is None:
        return False
    waiting = select(clips.c.id).filter_by(org_id=file.org_id, stream=file.stream)
    overlaps = (clips.c.from_ms < file.recorded_until_ms, clips.c.to_ms > file.recorded_at_ms)
    return reader.exists(waiting.where(clips.c.due_ms.is_not(None), *overlaps))
