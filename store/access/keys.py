"""Organizations and their API keys. Only a hash of each secret is stored."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import bindparam, exists, select, tuple_

from fragline.errors import Refusal
from fragline.validation import issue
from store.access import audit
from store.access.audit import OPERATOR, Actor
from store.access.shares import revoke_shares_of
from store.access.tokens import NO_KEY, SessionGrant
from store.clock.times import iso_time_of_day_or_none, time_of_day_ms
from store.database import Reader, Transaction
from store.database.schema import KeyRow, facts, keys, orgs
from store.ids import new_id
from store.paging import PageRequest, RowPage

DEFAULT_ORG = "default"
INGEST_SCOPE = "ingest"
KEY_ID_PATTERN = "[0-9a-f]{16}"

_USE_NOTED_EVERY_MS = 60_000
_USUAL_NAMES = {"full": "admin", "read": "viewer", "review": "reviewer", "audit": "auditor"}
_KEY_FORM = re.compile(rf"ef_({KEY_ID_PATTERN})_([0-9a-f]{{48}})")
_ACTIVE = select(keys).where(keys.c.id == bindparam("id"), keys.c.revoked_at_ms.is_(None))


class KeyWithOrg(KeyRow):
    org_name: str


_WITH_ORG = select(keys, orgs.c.name.label("org_name")).join(orgs)
# Sessions are not stored. One that was signed out of is a fact until it would have expired.
_SIGNED_OUT = "signed_out:"
_OF_SESSION = _ACTIVE.where(~exists().where(facts.c.name == bindparam("fact")))


def _hash(secret: str) -> str:
    # The secret is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(
    tx: Transaction,
    org_name: str,
    name: str | None,
    scope: str = "full",
    stream_globs: Sequence[str] = (),
    pipelines: Sequence[str] = (),
    actor: Actor = OPERATOR,
    expires_at_ms: int | None = None,
    is_redacted_only: bool = False,
) -> tuple[KeyWithOrg, str]:
    """Return the key's record, and the key itself, which cannot be had again."""
    if name and " ".join(name.split()).casefold() in audit.SYSTEM_ACTORS:
        raise _wrong(
            "name", f"The audit log gives the name {name!r} to Fragline itself. Choose another."
        )
    if pipelines and scope != INGEST_SCOPE:
        raise _wrong("pipelines", "Only a key of the scope 'ingest' is limited to pipelines.")
    if is_redacted_only and scope != "read":
        raise _wrong("redacted_only", "Only a key of the scope 'read' is for redacted copies only.")
    if expires_at_ms is not None and expires_at_ms <= time_of_day_ms(tx.now_ms):
        raise _wrong("expires_at", "That time has passed.")
    tx.insert_missing(orgs, [{"id": new_id(), "name": org_name}])
    key_id, secret = secrets.token_hex(8), secrets.token_hex(24)
    row = {
        "id": key_id,
        "org_id": tx.value(select(orgs.c.id).filter_by(name=org_name)),
        # Devices that were given no name must not share one, as they would share their files.
        "name": name or (f"device-{key_id}" if scope == INGEST_SCOPE else _USUAL_NAMES[scope]),
        "scope": scope,
        "stream_globs": list(stream_globs) or None,
        "pipelines": list(pipelines) or None,
        "expires_at_ms": expires_at_ms,
        "is_redacted_only": is_redacted_only,
        "secret_sha256": _hash(secret),
        "created_at_ms": tx.now_ms,
    }
    tx.insert(keys, [row])
    key = get_key(tx, key_id)
    _record(tx, actor, "key.created", key)
    return key, f"ef_{key_id}_{secret}"


def _wrong(field: str, message: str) -> Refusal:
    return Refusal("invalid_request", message, [issue((field,), "not_allowed", message)])


def _record(tx: Transaction, actor: Actor, action: str, key: KeyRow) -> None:
    about: dict[str, Any] = {"id": key.id, "name": key.name, "scope": key.scope}
    limited: dict[str, Any] = {"streams": key.stream_globs, "pipelines": key.pipelines}
    limited["expires_at"] = iso_time_of_day_or_none(key.expires_at_ms)
    limited["redacted_only"] = key.is_redacted_only
    audit.record(tx, key.org_id, actor, action, **about, **{n: v for n, v in limited.items() if v})


def create_first_key(tx: Transaction) -> str | None:
    """Return a key for a new installation. Of processes that start together, one gets it."""
    if tx.exists(select(keys.c.id).limit(1)):
        return None
    if not tx.insert_missing(orgs, [{"id": new_id(), "name": DEFAULT_ORG}]):
        return None
    return create_key(tx, DEFAULT_ORG, "admin", actor=Actor("first start"))[1]


def list_keys(reader: Reader, org_name: str | None) -> Sequence[KeyWithOrg]:
    query = _WITH_ORG if org_name is None else _WITH_ORG.where(orgs.c.name == org_name)
    return reader.all(KeyWithOrg, query.order_by(keys.c.created_at_ms.desc(), keys.c.id))


def get_key(reader: Reader, key_id: str) -> KeyWithOrg:
    return reader.one(KeyWithOrg, _WITH_ORG.where(keys.c.id == key_id))


def page_of_keys(reader: Reader, org_id: str, page: PageRequest) -> RowPage[KeyRow]:
    """Return keys newest first. Their ids are random, so the last one's time is looked up."""
    query = select(keys).filter_by(org_id=org_id)
    if page.after is not None:
        last = reader.first(KeyRow, query.filter_by(id=page.after))
        if last is None:
            return RowPage([], None)
        query = query.where(tuple_(keys.c.created_at_ms, keys.c.id) < (last.created_at_ms, last.id))
    newest_first = query.order_by(keys.c.created_at_ms.desc(), keys.c.id.desc())
    rows = reader.all(KeyRow, newest_first.limit(page.limit + 1))
    return RowPage(rows[: page.limit], rows[-2].id if len(rows) > page.limit else None)


def revoke_own_key(tx: Transaction, org_id: str, key_id: str, actor: Actor) -> KeyRow:
    is_id = re.fullmatch(KEY_ID_PATTERN, key_id)
    if not (is_id and tx.exists(select(keys.c.id).filter_by(id=key_id, org_id=org_id))):
        raise Refusal("key_not_found")
    return revoke_key(tx, key_id, actor)


def revoke_key(tx: Transaction, id_or_key: str, actor: Actor = OPERATOR) -> KeyWithOrg:
    whole_key = _KEY_FORM.fullmatch(id_or_key)
    is_it = keys.c.id == (whole_key[1] if whole_key else id_or_key)
    if_active = keys.update().where(is_it, keys.c.revoked_at_ms.is_(None))
    was_active = tx.execute(if_active, revoked_at_ms=tx.now_ms)
    revoked = tx.first(KeyWithOrg, _WITH_ORG.where(is_it))
    if revoked is None:
        raise Refusal("key_not_found", "No key has this id. 'fragline keys list' shows them.")
    if was_active:
        _record(tx, actor, "key.revoked", revoked)
        revoke_shares_of(tx, revoked.id, actor)
    return revoked


def active_key(reader: Reader, key_id: str) -> KeyRow | None:
    return reader.first(KeyRow, _ACTIVE, id=key_id)


def is_use_unnoted(key: KeyRow, now_ms: int) -> bool:
    return key.id != NO_KEY and now_ms - (key.used_at_ms or 0) >= _USE_NOTED_EVERY_MS


def note_use(tx: Transaction, key_id: str) -> None:
    tx.update(keys, key_id, used_at_ms=tx.now_ms)


def authenticate(reader: Reader, presented: str) -> KeyRow | None:
    parts = _KEY_FORM.fullmatch(presented)
    key = active_key(reader, parts[1]) if parts else None
    if parts and key and hmac.compare_digest(key.secret_sha256, _hash(parts[2])):
        return key
    return None


def key_of_session(reader: Reader, session: SessionGrant) -> KeyRow | None:
    return reader.first(KeyRow, _OF_SESSION, id=session.key_id, fact=_SIGNED_OUT + session.id)


def end_session(tx: Transaction, session: SessionGrant) -> None:
    is_signed_out = facts.c.name.startswith(_SIGNED_OUT, autoescape=True)
    tx.execute(facts.delete().where(is_signed_out, facts.c.value < f"{tx.now_ms:015}"))
    fact = {"name": _SIGNED_OUT + session.id, "value": f"{session.expires_at_ms:015}"}
    tx.insert_missing(facts, [fact])
