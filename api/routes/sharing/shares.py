"""Making, listing and revoking links."""

from pydantic import Field

from api import views
from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import IDEMPOTENCY_KEY, Routes
from api.routes.sharing.links import PREFIX
from fragline import resources as r
from fragline.validation import Integer, Name, StrictModel, Uuid
from store.access import shares, sight
from store.database import schema

routes = Routes()

_DAY_MS = 86_400_000


class _NewShare(StrictModel):
    file_id: Uuid
    expires_in_ms: Integer = Field(default=7 * _DAY_MS, ge=1, le=365 * _DAY_MS)
    recipient: Name | None = Field(default=None, description="Whom it is for, as the page says.")
    allow_download: bool = False
    allow_unredacted: bool = False


class _Listing(Paged):
    file_id: Uuid | None = None


def _shown(call: AuthenticatedRequest, share: shares.ShownShare) -> r.Share:
    url = f"{call.root_url}{PREFIX}/{call.services.link_tokens.make(share.id)}"
    return views.share(share, url if call.may("change") else None, call.database.clock())


@routes.on("POST", "/shares", needs="change", statuses=(201, 200), headers=[IDEMPOTENCY_KEY])
async def create_share(call: AuthenticatedRequest, body: JsonBody[_NewShare]) -> Json[r.Share]:
    """A link that plays a redacted copy with no account. It ends with its key, at the latest."""
    request = shares.ShareRequest(**(await body.read()).model_dump())
    await call.check_sees_file(request.file_id)
    file = await call.database.read(shares.check_shareable, call.org_id, request)
    await call.services.notary.manifest(file, is_public=True)  # hashes the sources while they last
    share, is_new = await call.database.write(
        shares.create_share, call.key, request, call.actor, call.idempotency_key()
    )
    return created_reply(_shown(call, share), is_new)


@routes.on("GET", "/shares", needs="list_shares")
async def list_shares(call: AuthenticatedRequest, query: Query[_Listing]) -> Json[r.Page[r.Share]]:
    """Those that have ended too."""
    asked = query.read()
    filters = asked.model_dump(include={"file_id"}, exclude_none=True)
    seen = await call.seen(asked.by_text(), sight.about_files, schema.shares.c.file_id)
    page = await call.database.read(shares.list_shares, call.org_id, seen, filters)
    return list_reply((_shown(call, share) for share in page.rows), page)


@routes.on("GET", "/shares/{share_id}", needs="list_shares")
async def get_share(call: AuthenticatedRequest) -> Json[r.Share]:
    share = await call.database.read(shares.get_share, call.org_id, call.id("share"))
    return json_reply(_shown(call, share))


@routes.on("POST", "/shares/{share_id}/revoke", needs="change")
async def revoke_share(call: AuthenticatedRequest) -> Json[r.Share]:
    """Its link stops working at once, and so does a download that is under way."""
    revoked = (call.org_id, call.id("share"), call.actor)
    return json_reply(_shown(call, await call.database.write(shares.revoke_share, *revoked)))
