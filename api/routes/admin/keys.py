"""An organization's keys."""

from typing import Annotated

from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from api import views
from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from api.http.times import TimeMs
from fragline import resources as r
from fragline.errors import Refusal
from fragline.resources import KeyScope
from fragline.validation import Name, StrictModel, issue
from store.access import keys
from store.database import Reader
from store.runs.pipelines import find_pipeline

routes = Routes()


def _printable(text: str) -> str:
    if not text.isprintable():
        raise PydanticCustomError("invalid_value", "A name is one line of printable characters")
    return text


_Name = Annotated[Name, AfterValidator(_printable)]


class _NewApiKey(StrictModel):
    name: _Name | None = None
    scope: KeyScope = "full"
    streams: list[_Name] = Field(default=[], max_length=256)
    pipelines: list[_Name] = Field(default=[], max_length=256)
    expires_at: TimeMs | None = None
    redacted_only: bool = False


def _check_pipelines_exist(reader: Reader, org_id: str, ids_or_names: list[str]) -> None:
    # A key for a misspelt pipeline would only show its fault in the vehicle.
    issues = []
    for position, each in enumerate(ids_or_names):
        try:
            find_pipeline(reader, org_id, each)
        except Refusal as refusal:
            issues.append(issue(("pipelines", position), "invalid_value", refusal.message))
    if issues:
        raise Refusal("invalid_request", issues=issues)


@routes.on("POST", "/keys", statuses=(201,))
async def create_key(call: AuthenticatedRequest, body: JsonBody[_NewApiKey]) -> Json[r.ApiKey]:
    """Only this answer has the `key`."""
    new = await body.read()
    await call.database.read(_check_pipelines_exist, call.org_id, new.pipelines)
    org_name = (await call.database.read(keys.get_key, call.key.id)).org_name
    # A key that outlived its maker would be a way around the maker's expiry.
    ends_ms = [each for each in (new.expires_at, call.key.expires_at_ms) if each is not None]
    limits = (new.streams, new.pipelines, call.actor, min(ends_ms, default=None), new.redacted_only)
    row, key = await call.database.write(keys.create_key, org_name, new.name, new.scope, *limits)
    return created_reply({**views.key(row), "key": key})


@routes.on("GET", "/keys")
async def list_keys(call: AuthenticatedRequest, query: Query[Paged]) -> Json[r.Page[r.ApiKey]]:
    """Revoked ones too."""
    page = await call.database.read(keys.page_of_keys, call.org_id, query.read().by_text())
    return list_reply(map(views.key, page.rows), page)


@routes.on("POST", "/keys/{key_id}/revoke")
async def revoke_key(call: AuthenticatedRequest) -> Json[r.ApiKey]:
    """Its sessions, tokens and links end with it."""
    key_id = call.request.match_info["key_id"]
    revoked = await call.database.write(keys.revoke_own_key, call.org_id, key_id, call.actor)
    return json_reply(views.key(revoked))
