"""Links that open one file to whoever has them, until they expire or are revoked."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, select

from fragline.errors import Refusal
from fragline.resources import ShareStatus
from store.access import audit
from store.access.audit import Actor
from store.access.permissions import within_life
from store.clock.times import iso_time_of_day, time_of_day_ms
from store.database import Reader, Transaction
from store.database.schema import FileRow, KeyRow, ShareRow, files, keys, shares
from store.files.model import check_ready, get_file, load_file, lock_file, made_from
from store.idempotency import earlier_resource
from store.ids import new_id
from store.paging import PageRequest, RowPage, matching, read_page
from store.states import FileState


class ShownShare(ShareRow):
    file_status: FileState


class ShareRequest(NamedTuple):
    file_id: str
    expires_in_ms: int
    recipient: str | None
    allow_download: bool
    allow_unredacted: bool


# By an alias, as a list's conditions may look at `files` themselves.
_SHARED = files.alias("shared")
_FILE_STATUS = (
    select(_SHARED.c.status)
    .where(_SHARED.c.id == shares.c.file_id)
    .scalar_subquery()
    .label("file_status")
)
_SHOWN = select(shares, _FILE_STATUS)


def status_of(share: ShownShare, now_ms: int) -> ShareStatus:
    if share.revoked_at_ms is not None:
        return "revoked"
    if time_of_day_ms(now_ms) >= share.expires_at_ms:
        return "expired"
    return "file_deleted" if share.file_status == "deleted" else "active"


def _is_lasting(now_ms: int) -> ColumnElement[bool]:
    return shares.c.revoked_at_ms.is_(None) & (shares.c.expires_at_ms > time_of_day_ms(now_ms))


def is_shared(tx: Transaction, file_id: str) -> bool:
    return tx.exists(select(shares.c.id).filter_by(file_id=file_id).where(_is_lasting(tx.now_ms)))


def check_shareable(reader: Reader, org_id: str, request: ShareRequest) -> FileRow:
    file = get_file(reader, org_id, request.file_id)
    if file.status != "deleted" and not (file.source_file_id or request.allow_unredacted):
        copies = [each.id for each in made_from(reader, file.id) if each.status == "ready"]
        message = f"This is the original. Share its redacted copy, {copies[-1]}." if copies else ""
        raise Refusal("not_redacted", message, file_ids=copies)
    return check_ready(file)


def create_share(
    tx: Transaction, key: KeyRow, request: ShareRequest, actor: Actor, idempotency_key: str | None
) -> tuple[ShownShare, bool]:
    """Return the share, and whether it is new."""
    share_id, org_id = new_id(), key.org_id
    if earlier := earlier_resource(
        tx, org_id, "share", idempotency_key, request._asdict(), share_id
    ):
        return get_share(tx, org_id, earlier), False
    # Under these locks, neither a revocation of the key nor retention can miss the link.
    still_active = select(keys.c.id).filter_by(id=key.id, revoked_at_ms=None)
    if not tx.exists(still_active.with_for_update()):
        raise Refusal("unauthorized", "The key was revoked.")
    lock_file(tx, get_file(tx, org_id, request.file_id).id)
    file = check_shareable(tx, org_id, request)
    expires_at_ms = time_of_day_ms(tx.now_ms) + within_life(key, tx.now_ms, request.expires_in_ms)
    row = {
        **{"id": share_id, "org_id": org_id, "file_id": file.id, "key_id": key.id},
        **{"created_by": key.name, "created_at_ms": tx.now_ms, "expires_at_ms": expires_at_ms},
        **{"recipient": request.recipient, "allows_download": request.allow_download},
    }
    tx.insert(shares, [row | {"view_count": 0}])
    share = get_share(tx, org_id, share_id)
    terms = {"allow_download": request.allow_download, "is_redacted": bool(file.source_file_id)}
    _record(tx, share, actor, "share.created", expires_at=iso_time_of_day(expires_at_ms), **terms)
    return share, True


def _record(tx: Transaction, share: ShareRow, actor: Actor, action: str, **more: object) -> None:
    about = {"share_id": share.id, "recipient": share.recipient, **more}
    audit.record(tx, share.org_id, actor, action, share.file_id, **about)


def get_share(reader: Reader, org_id: str, share_id: str) -> ShownShare:
    share = reader.first(ShownShare, _SHOWN.where(shares.c.id == share_id))
    if share is None or share.org_id != org_id:
        raise Refusal("share_not_found")
    return share


def list_shares(
    reader: Reader, org_id: str, page: PageRequest, filters: Mapping[str, str]
) -> RowPage[ShownShare]:
    query = matching(shares, org_id, filters).add_columns(_FILE_STATUS)
    return read_page(reader, ShownShare, query, shares.c.id, page)


def revoke_share(tx: Transaction, org_id: str, share_id: str, actor: Actor) -> ShownShare:
    share = get_share(tx, org_id, share_id)
    if tx.execute(
        shares.update().filter_by(id=share_id, revoked_at_ms=None).values(revoked_at_ms=tx.now_ms)
    ):
        _record(tx, share, actor, "share.revoked")
    return get_share(tx, org_id, share_id)


def revoke_shares_of(tx: Transaction, key_id: str, actor: Actor) -> None:
    """End the links that a key made, which may have been in the wrong hands."""
    lasting = select(shares).filter_by(key_id=key_id).where(_is_lasting(tx.now_ms))
    for share in tx.all(ShareRow, lasting.order_by(shares.c.id)):
        revoke_share(tx, share.org_id, share.id, actor)


def opened_by(reader: Reader, share_id: str, now_ms: int) -> tuple[ShareRow, FileRow] | None:
    """Return a share and its file, if its link works."""
    share = reader.first(ShownShare, _SHOWN.where(shares.c.id == share_id))
    if share is None or status_of(share, now_ms) != "active":
        return None
    return share, load_file(reader, share.file_id)


def note_view(tx: Transaction, share: ShareRow, actor: Actor) -> None:
    counted = {"view_count": shares.c.view_count + 1, "viewed_at_ms": tx.now_ms}
    tx.execute(shares.update().filter_by(id=share.id).values(counted))
    _record(tx, share, actor, "share.viewed")
