"""An organization's keys."""

from typing import Annotated

from aiohttp import web
from pydantic import AfterValidator, Field, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError

from api import views
from api.call import Call, Routes
from api.paging import Paged, list_reply
from api.replies import created_reply, json_reply
from fragline.resources import KeyScope
from fragline.validation import Label, StrictModel
from store import keys

routes = Routes()


def _printable(text: str) -> str:
    if not text.isprintable():
        raise PydanticCustomError("invalid_value", "A name is one line of printable characters")
    return text


_Name = Annotated[Label, AfterValidator(_printable)]


class _NewKey(StrictModel):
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


@routes.on("POST", "/keys")
async def create_key(call: Call) -> web.Response:
    new = await call.body(_NewKey)
    org_name = (await call.database.read(keys.get_key, call.key.id)).org_name
    row, key = await call.database.write(
        keys.create_key, org_name, new.name, new.scope, new.streams, new.pipelines
    )
    return created_reply({**views.key(row), "key": key})


@routes.on("GET", "/keys")
async def list_keys(call: Call) -> web.Response:
    page = await call.database.read(keys.page_of_keys, call.org_id, call.query(Paged).by_text())
    return list_reply(map(views.key, page.rows), page)


@routes.on("POST", "/keys/{key_id}/revoke")
async def revoke_key(call: Call) -> web.Response:
    key_id = call.request.match_info["key_id"]
    return json_reply(
        views.key(await call.database.write(keys.revoke_own_key, call.org_id, key_id))
    )
