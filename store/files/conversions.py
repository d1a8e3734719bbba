"""A worker's side of a complete upload that must be read to its end or checked before its seal.

It is leased, as a task is. Writes are fenced by the attempt.
"""

from collections.abc import Sequence

from sqlalchemy import bindparam, select

from fragline.errors import FraglineError
from store.database import Reader, Transaction, present
from store.database.schema import FileRow, files
from store.files import byte_streams
from store.files.fragments import FileWarning
from store.files.model import CONVERSIONS_SIGNAL, fail_file, load_file, lock_file, recording_ids

NAME, SIGNAL = "conversion", CONVERSIONS_SIGNAL

# `conversion_attempt` counts claims. As for a task, a lease that runs out costs a third of an
# attempt: a server that is restarted says little about the file, and a failed file stays failed.
_CLAIMS_PER_ATTEMPT = 3
MAX_CLAIMS = 3 * _CLAIMS_PER_ATTEMPT

_DUE = (
    select(files.c.id)
    .where(files.c.conversion_due_ms <= bindparam("now_ms"))
    .order_by(files.c.conversion_due_ms)
    .limit(1)
)
_LOCKED_DUE = _DUE.with_for_update(key_share=True, skip_locked=True)


class LeaseLostError(FraglineError):
    """The work has ended meanwhile, or another worker has it now."""


def is_any_due(reader: Reader, now_ms: int) -> bool:
    return reader.exists(_DUE, now_ms=now_ms)


def claim(tx: Transaction, lease_ms: int) -> FileRow | None:
    while file_id := tx.value(_LOCKED_DUE, now_ms=tx.now_ms):
        attempt = load_file(tx, file_id).conversion_attempt + 1
        if attempt <= MAX_CLAIMS:
            leased = {"conversion_attempt": attempt, "conversion_due_ms": tx.now_ms + lease_ms}
            tx.update(files, file_id, **leased)
            return load_file(tx, file_id)
        message = "The process that was converting it died or hung too often."
        _fail(tx, load_file(tx, file_id), "decoder_killed", message)
    return None


def hold(tx: Transaction, claimed: FileRow) -> FileRow:
    file = lock_file(tx, claimed.id)
    if file.conversion_due_ms is None or file.conversion_attempt != claimed.conversion_attempt:
        raise LeaseLostError
    return file


def renew(tx: Transaction, claimed: FileRow, lease_ms: int, converted_bytes: int) -> None:
    read_bytes = max(hold(tx, claimed).converted_bytes, converted_bytes)
    tx.update(files, claimed.id, conversion_due_ms=tx.now_ms + lease_ms, converted_bytes=read_bytes)


def has_attempts_left(claim_count: int) -> bool:
    return handed_back(claim_count, costs_attempt=True) < MAX_CLAIMS


def handed_back(claim_count: int, costs_attempt: bool) -> int:
    """Return the count of claims once the last has been given up."""
    return claim_count - 1 + costs_attempt * _CLAIMS_PER_ATTEMPT


def hand_back(tx: Transaction, claimed: FileRow, pause_ms: int, costs_attempt: bool) -> None:
    attempt = handed_back(hold(tx, claimed).conversion_attempt, costs_attempt)
    tx.update(files, claimed.id, conversion_due_ms=tx.now_ms + pause_ms, conversion_attempt=attempt)


def finish(tx: Transaction, claimed: FileRow, warnings: Sequence[FileWarning]) -> None:
    byte_streams.warn(tx, hold(tx, claimed), warnings)
    tx.update(files, claimed.id, conversion_due_ms=None)
    byte_streams.seal_recording(tx, claimed.id)


def fail(tx: Transaction, claimed: FileRow, code: str, message: str) -> None:
    _fail(tx, hold(tx, claimed), code, message)


def _fail(tx: Transaction, file: FileRow, code: str, message: str) -> None:
    for file_id in recording_ids(file):
        fail_file(tx, file_id, code, message)
    tx.update(files, file.id, conversion_due_ms=None)  # also of one that had failed before


def await_settings(tx: Transaction, claimed: FileRow) -> None:
    """Ask to hear of the stream's next recording, before looking through those that it has."""
    tx.update(files, hold(tx, claimed).id, awaits_settings=claimed.stream is not None)


def fail_for_now(tx: Transaction, claimed: FileRow, tried: list[str], message: str) -> None:
    """Fail a file that has no index, unless a recording to rebuild it from has come meanwhile."""
    file = hold(tx, claimed)
    tx.update(files, file.id, indexing=present(file.indexing) | {"tried": tried})
    if file.awaits_settings or file.stream is None:
        _fail(tx, file, "unreadable_media", message)
        tx.update(files, file.id, conversion_attempt=0)
    else:
        hand_back(tx, claimed, 0, costs_attempt=False)
