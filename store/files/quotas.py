"""What an organization and each of its uploaders hold, and how much they may.

Storing a fragment counts nothing. Usage is a total for each uploader, plus the difference that the
untallied files make: those that are open, or whose status has changed since they were tallied. A
file's bytes change only while it is open, with its status, or with an attachment, which marks it as
untallied. So that sum is exact at any moment, and tallying only keeps it short.
"""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import bindparam, case, func, literal, select, text

from fragline.errors import Refusal
from store.database import Reader, Transaction
from store.database.schema import IS_OPEN_UPLOAD, IS_UNTALLIED, files, fragments, orgs, tallies

RETRY_AFTER_S = 30
_FILES_PER_TALLY = 500

_HELD_BYTES = select(func.coalesce(func.sum(fragments.c.byte_size), 0)).where(
    fragments.c.file_id == files.c.id, fragments.c.number >= files.c.fragment_count
)
_IS_FIRST_CAMERA = files.c.first_camera_id.is_(None)  # the others only repeat its count of parts
_OWN_BYTES = (
    files.c.byte_size
    + files.c.index_bytes
    + files.c.attached_bytes
    + case((_IS_FIRST_CAMERA, files.c.part_bytes), else_=0)
)
_STORED_BYTES = case(
    (files.c.status == "deleted", 0),
    (files.c.held_count > 0, _OWN_BYTES + _HELD_BYTES.correlate(files).scalar_subquery()),
    else_=_OWN_BYTES,
)
_CHANGE = _STORED_BYTES - files.c.tallied_bytes
_IS_CLOSED = files.c.status != "receiving"
_OF_ORG = files.c.org_id == bindparam("org_id")
# One statement, so that no tally commits between its two halves.
_STORED = (
    select(files.c.uploader, func.sum(_CHANGE), func.count().filter(_IS_CLOSED))
    .where(_OF_ORG, text(IS_UNTALLIED))
    .group_by(files.c.uploader)
    .union_all(
        select(tallies.c.uploader, tallies.c.stored_bytes, literal(0)).where(
            tallies.c.org_id == bindparam("org_id")
        )
    )
)
_OPEN = select(func.count(), func.count().filter(files.c.uploader == bindparam("uploader"))).where(
    _OF_ORG, text(IS_OPEN_UPLOAD), _IS_FIRST_CAMERA
)
_TO_TALLY = (
    select(files.c.id, files.c.uploader, _CHANGE)
    .where(_OF_ORG, text(IS_UNTALLIED), _IS_CLOSED)
    .limit(_FILES_PER_TALLY)
    .with_for_update(key_share=True, skip_locked=True, of=files)
)
_LOCKED_ORG = select(orgs.c.id).filter_by(id=bindparam("id")).with_for_update(key_share=True)


class Limit(NamedTuple):
    open_uploads: int
    stored_bytes: int
    requests_per_s: float


class Limits(NamedTuple):
    org: Limit
    key: Limit


class Amount(NamedTuple):
    """Of the whole organization, and of one uploader in it."""

    org: int
    key: int


class StoredBytes(NamedTuple):
    bytes_by_uploader: Counter[str]
    untallied_count: int  # of the files that `tally` would take

    def of(self, uploader: str) -> Amount:
        return Amount(self.bytes_by_uploader.total(), self.bytes_by_uploader[uploader])


def open_uploads(reader: Reader, org_id: str, uploader: str) -> Amount:
    return Amount(*reader.one(tuple[int, int], _OPEN, org_id=org_id, uploader=uploader))


def stored(reader: Reader, org_id: str) -> StoredBytes:
    by_uploader, untallied_count = Counter[str](), 0
    for uploader, byte_count, closed_count in reader.all(
        tuple[str, int, int], _STORED, org_id=org_id
    ):
        by_uploader[uploader] += int(byte_count)
        untallied_count += closed_count
    return StoredBytes(by_uploader, untallied_count)


def tally(tx: Transaction, org_id: str) -> None:
    """Move some closed files into their uploaders' totals."""
    rows, changes = tx.all(tuple[str, str, int], _TO_TALLY, org_id=org_id), Counter[str]()
    for _, uploader, byte_count in rows:
        changes[uploader] += int(byte_count)
    taken = files.update().where(files.c.id.in_([file_id for file_id, *_ in rows]))
    tx.execute(taken.values(tallied_bytes=_STORED_BYTES, tallied_status=files.c.status))
    for uploader, byte_count in sorted(changes.items()):
        owner = {"org_id": org_id, "uploader": uploader}
        tx.insert_missing(tallies, [owner | {"stored_bytes": 0}])
        total = tallies.update().filter_by(**owner)
        tx.execute(total.values(stored_bytes=tallies.c.stored_bytes + byte_count))


def admit_upload(
    tx: Transaction, org_id: str, uploader: str, total_bytes: int | None, limits: Limits
) -> None:
    """Refuse an upload past the limits. Of two that would be the last, a lock lets one in."""
    check_could_fit(total_bytes or 0, limits)
    tx.exists(_LOCKED_ORG, id=org_id)
    check_may_open(open_uploads(tx, org_id, uploader), limits)
    if total_bytes:
        check_fits(total_bytes, stored(tx, org_id).of(uploader), limits)


def check_may_open(opened: Amount, limits: Limits) -> None:
    for whose, count, limit in zip(Limits._fields, opened, limits, strict=True):
        if count >= limit.open_uploads:
            what = _told(whose, f"have {limit.open_uploads} uploads open", "OPEN_UPLOADS")
            message = f"{what} Seal or delete one."
            raise Refusal("too_many_uploads", message, retry_after_s=RETRY_AFTER_S)


def check_fits(byte_count: int, used: Amount, limits: Limits) -> None:
    for whose, used_bytes, limit in zip(Limits._fields, used, limits, strict=True):
        if used_bytes + byte_count > limit.stored_bytes:
            message = f"{_told_of_bytes(whose, limit)} Delete some files, and the upload can go on."
            raise Refusal("storage_limit_reached", message, retry_after_s=RETRY_AFTER_S)


def check_could_fit(byte_count: int, limits: Limits) -> None:
    """Refuse a file so large that no wait and no deletion would make room for it."""
    for whose, limit in zip(Limits._fields, limits, strict=True):
        if byte_count > limit.stored_bytes:
            raise Refusal("too_large", f"{_told_of_bytes(whose, limit)} The file is larger.")


def _told_of_bytes(whose: str, limit: Limit) -> str:
    return _told(whose, f"store {limit.stored_bytes} bytes", "STORED_BYTES")


def _told(whose: str, what: str, setting: str) -> str:
    who = "An organization" if whose == "org" else "A key"
    return f"{who} may {what} (FRAGLINE_{whose.upper()}_{setting})."
