"""Seals uploads that their senders have left."""

import asyncio

from sqlalchemy import bindparam, select

from ingest.fragments.receiver import Receiver
from store import streams
from store.database import Database, Transaction
from store.database.schema import files
from store.files import byte_streams
from store.files.model import is_made, lock_file
from store.runs import renders

_LONGEST_PAUSE_MS = 30_000
_LONGEST_GRACE_MS = 3_600_000

_IDLE = select(files.c.id, files.c.org_id).where(
    files.c.status == "receiving",
    files.c.conversion_due_ms.is_(None),
    files.c.first_camera_id.is_(None),
    files.c.updated_at_ms <= bindparam("cutoff_ms"),
)


async def seal_for_ever(
    database: Database, receiver: Receiver, idle_ms: int, reconnect_ms: int
) -> None:
    """Seal idle uploads, but not while a full disk refuses their senders, or soon after."""
    resume_at_ms = 0
    while True:
        if database.room.is_full:
            resume_at_ms = database.clock() + min(idle_ms, _LONGEST_GRACE_MS)
        if database.clock() >= resume_at_ms:
            await seal_idle(database, receiver, idle_ms, reconnect_ms)
        await asyncio.sleep(min(_LONGEST_PAUSE_MS, idle_ms / 4, reconnect_ms / 4) / 1000)


async def seal_idle(
    database: Database, receiver: Receiver, idle_ms: int, reconnect_ms: int
) -> None:
    now_ms = database.clock()
    for org_id, name in await database.read(streams.abandoned, now_ms - reconnect_ms):
        await database.write(streams.end_if_abandoned, org_id, name, reconnect_ms)
    cutoff_ms = now_ms - idle_ms
    idle = await database.read(lambda view: view.all(tuple[str, str], _IDLE, cutoff_ms=cutoff_ms))
    for file_id, org_id in idle:
        if (await receiver.append_held(org_id, file_id)).status == "receiving":
            await database.write(_end_if_idle, file_id, cutoff_ms)


def _end_if_idle(tx: Transaction, file_id: str, cutoff_ms: int) -> None:
    file = lock_file(tx, file_id)
    if file.updated_at_ms > cutoff_ms:
        return
    if is_made(file):
        renders.discard(tx, file_id)
    elif byte_streams.is_open(file):
        message = "Its sender never finished it, so it was sealed at what had arrived."
        byte_streams.end_upload(tx, file, ("upload_abandoned", message, 1))
