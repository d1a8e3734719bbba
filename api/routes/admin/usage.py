"""How near an organization and a key are to their limits."""

from pydantic import BaseModel, ConfigDict, Field

from api import views
from api.http.inputs import Query
from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from fragline import resources as r
from fragline.validation import Label
from store.database import Reader
from store.files import quotas

routes = Routes()


class _Whose(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key_name: Label | None = Field(default=None, description="By default, the caller's.")


@routes.on("GET", "/usage")
async def get_usage(call: AuthenticatedRequest, query: Query[_Whose]) -> Json[r.Usage]:
    """Of the organization, and of the keys that have one name."""
    name, limits = query.read().key_name or call.key.name, call.services.settings.limits

    def read(reader: Reader) -> r.Usage:
        opened = quotas.open_uploads(reader, call.org_id, name)
        stored = quotas.stored(reader, call.org_id).of(name)
        return {
            "organization": views.allowance(opened.org, stored.org, limits.org),
            "key": views.allowance(opened.key, stored.key, limits.key),
            "key_name": name,
        }

    return json_reply(await call.database.read(read))
