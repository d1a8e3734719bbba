"""Reading the audit log."""

from pydantic import Field

from api import views
from api.http.inputs import Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from api.http.times import TimeMs, check_in_order
from fragline import resources as r
from fragline.resources import AuditAction
from fragline.validation import Label, Uuid
from store.access import audit, sight

routes = Routes()


class _Listing(Paged):
    action: AuditAction | None = None
    file_id: Uuid | None = Field(default=None, description="With the files made from it.")
    filename: Label | None = Field(default=None, description="A part of a file's name.")
    actor: Label | None = Field(default=None, description="The name of a key.")
    since: TimeMs | None = Field(default=None, description="Entries at or after this time.")
    until: TimeMs | None = Field(default=None, description="Entries before this time.")


@routes.on("GET", "/audit", needs="audit")
async def list_audit_entries(
    call: AuthenticatedRequest, query: Query[_Listing]
) -> Json[r.Page[r.AuditEntry]]:
    """Who made keys, tokens, holds, deletions and decisions, and who fetched footage."""
    asked = query.read()
    check_in_order("since", asked.since, "until", asked.until)
    wanted = audit.EntryFilter(
        asked.action, asked.file_id, asked.actor, asked.since, asked.until, asked.filename
    )
    seen = await call.seen(asked.by_text(), sight.of_files)  # so none that is about no file
    page = await call.database.read(audit.list_entries, call.org_id, seen, wanted)
    return list_reply(map(views.audit_entry, page.rows), page)
