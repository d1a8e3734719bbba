"""The audit log: who did what. An entry commits with the act, and outlives the file it is about."""

from typing import Any, NamedTuple

from sqlalchemy import false, or_

from fragline.validation import MAX_SAFE_INTEGER
from store.clock.times import stored_spans
from store.database import Reader, Transaction
from store.database.schema import AuditRow, audit_entries, files
from store.files.model import clipped_from, made_from
from store.ids import new_id
from store.paging import PageRequest, RowPage, matching, read_page


class Actor(NamedTuple):
    name: str  # a key's, or that of the part of Fragline that acted by itself
    key_id: str | None = None
    address: str | None = None


# No key may have one of these names, or its acts would read as Fragline's own.
SYSTEM_ACTORS = (
    "operator",
    "first start",
    "retention",
    "scheduler",
    "backup",
    "endpoint",
    "share link",
)
OPERATOR = Actor("operator")  # whoever runs a command on the store itself


class AuditEntry(AuditRow):
    filename: str | None
    source_file_id: str | None


class EntryFilter(NamedTuple):
    action: str | None = None
    file_id: str | None = None
    actor: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None
    filename: str | None = None  # a part of it, in any case


def record(
    tx: Transaction,
    /,
    org_id: str,
    actor: Actor,
    action: str,
    file_id: str | None = None,
    **details: Any,
) -> None:
    who = {"actor": actor.name, "key_id": actor.key_id, "address": actor.address}
    what = {"action": action, "file_id": file_id, "details": details}
    tx.insert(audit_entries, [{"id": new_id(), "org_id": org_id, "at_ms": tx.now_ms} | who | what])


def list_entries(
    reader: Reader, org_id: str, page: PageRequest, wanted: EntryFilter
) -> RowPage[AuditEntry]:
    """Return a page of entries. Those of a file include those of the files made from it."""
    equal: dict[str, object] = {"action": wanted.action, "actor": wanted.actor}
    if wanted.file_id:
        equal["file_id"] = _with_copies(reader, wanted.file_id)
    given = {name: value for name, value in equal.items() if value is not None}
    query = matching(audit_entries, org_id, given)
    query = query.add_columns(files.c.filename, files.c.source_file_id)
    query = query.outerjoin(files, files.c.id == audit_entries.c.file_id)
    if wanted.filename:
        source = files.alias()
        names = (
            each.c.filename.icontains(wanted.filename, autoescape=True) for each in (files, source)
        )
        query = query.outerjoin(source, source.c.id == files.c.source_file_id).where(or_(*names))
    if (wanted.since_ms, wanted.until_ms) != (None, None):
        until_ms = MAX_SAFE_INTEGER if wanted.until_ms is None else wanted.until_ms
        spans = stored_spans(range(wanted.since_ms or 0, until_ms))
        within = (audit_entries.c.at_ms.between(span.start, span.stop - 1) for span in spans)
        query = query.where(or_(false(), *within))
    return read_page(reader, AuditEntry, query, audit_entries.c.id, page)


def _with_copies(reader: Reader, file_id: str) -> list[str]:
    ids = [file_id]
    for each in ids:  # which grows
        ids += [file.id for file in (*made_from(reader, each), *clipped_from(reader, each))]
    return ids
