"""Keeping a file from being deleted."""

from typing import Annotated

from pydantic import AfterValidator, Field

from api.http.inputs import JsonBody
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from api.routes.upload.new_files import shown_file
from fragline import resources as r
from fragline.validation import StrictModel, not_blank, without_nul
from store.custody import holds

routes = Routes()


Reason = Annotated[
    str,
    Field(min_length=1, max_length=2000),
    AfterValidator(without_nul),
    AfterValidator(not_blank),
]


class NewHold(StrictModel):
    reason: Reason


@routes.on("POST", "/files/{file_id}/hold", needs="change")
async def hold_file(call: AuthenticatedRequest, body: JsonBody[NewHold]) -> Json[r.File]:
    """Neither it nor the file that it was made from can be deleted, by hand or by retention.

    A file has one hold: another reason replaces the first.
    """
    held = (call.org_id, call.id("file"), call.actor, (await body.read()).reason)
    return json_reply(await shown_file(call, await call.database.write(holds.place_hold, *held)))


@routes.on("DELETE", "/files/{file_id}/hold", needs="change")
async def release_file(call: AuthenticatedRequest) -> Json[r.File]:
    """Ends its hold, if it has one."""
    file = await call.database.write(holds.release_hold, call.org_id, call.id("file"), call.actor)
    return json_reply(await shown_file(call, file))
