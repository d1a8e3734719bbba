"""An organization's keys."""

from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError

from api import views
from api.call import Call
from api.inputs import Body, Query
from api.paging import Paged, list_reply
from api.replies import Json, created_reply, json_reply
from api.routing import Routes
from fragline import resources as r
from fragline.resources import KeyScope
from fragline.validation import Label, StrictModel
from store import keys

routes = Routes()


def _printable(text: str) -> str:
    if not text.isprintable():
        raise PydanticCustomError("invalid_value", "A name is one line of printable characters")
    return text


_Name = Annotated[Label, AfterValidator(_printable)]


class _NewApiKey(StrictModel):
    name: _Name | None = None
    scope: KeyScope = "full"
    streams: list[_Name] = Field(default=[], max_length=256)
    pipelines: list[_Name] = Field(default=[], max_length=256)

    @field_validator("streams", "pipelines")
    @classmethod
    def _only_for_devices(cls, limits: list[str], info: ValidationInfo) -> list[str]:
        if limits and info.data.get("scope") == "full":
            raise PydanticCustomError("not_allowed", "Only a key of the scope 'ingest' is limited")
        return limits


@routes.on("POST", "/keys", statuses=(201,))
async def create_key(call: Call, body: Body[_NewApiKey]) -> Json[r.ApiKey]:
    """Only this answer has the `key`."""
    new = await body.read()
    org_name = (await call.database.read(keys.get_key, call.key.id)).org_name
    row, key = await call.database.write(
        keys.create_key, org_name, new.name, new.scope, new.streams, new.pipelines, call.actor
    )
    return created_reply({**views.key(row), "key": key})


@routes.on("GET", "/keys")
async def list_keys(call: Call, query: Query[Paged]) -> Json[r.Page[r.ApiKey]]:
    """Revoked ones too."""
    page = await call.database.read(keys.page_of_keys, call.org_id, query.read().by_text())
    return list_reply(map(views.key, page.rows), page)


@routes.on("POST", "/keys/{key_id}/revoke")
async def revoke_key(call: Call) -> Json[r.ApiKey]:
    """Its sessions and tokens end with it."""
    key_id = call.request.match_info["key_id"]
    revoked = await call.database.write(keys.revoke_own_key, call.org_id, key_id, call.actor)
    return json_reply(views.key(revoked))
