"""Registering and archiving users' own services."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator
from pydantic_core import PydanticCustomError

from api import views
from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from api.routes.pipelines.outgoing_urls import OutgoingUrl, url_rules
from fragline import resources as r
from fragline.definitions.step_types import EndpointName
from fragline.signatures import new_secret
from fragline.validation import Integer, StrictModel
from store.access.vault import Credentials
from store.ids import new_id
from store.runs import endpoints

routes = Routes()

_OUR_HEADERS = re.compile(
    "host|connection|keep-alive|upgrade|te|trailer|transfer-encoding|expect|content-length"
    "|content-type|content-encoding|user-agent|proxy-.*|webhook-.*",
    re.IGNORECASE,
)


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]{1,128}", name, re.ASCII):
        raise PydanticCustomError(
            "invalid_value", "Use letters, digits and dashes in a header's name"
        )
    if _OUR_HEADERS.fullmatch(name):
        raise PydanticCustomError("not_allowed", f"Leave out {name}, which Fragline sets itself")
    return name


def _header_value(value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise PydanticCustomError("invalid_value", "Write a header's value as one line of ASCII")
    return value.strip()


_Name = Annotated[str, AfterValidator(_header_name)]
_Value = Annotated[str, Field(max_length=8192), AfterValidator(_header_value)]


class _NewPipelineEndpoint(StrictModel):
    url: OutgoingUrl
    name: EndpointName | None = None
    headers: dict[_Name, _Value] = Field(default={}, max_length=16)
    timeout_ms: Integer = Field(default=30_000, ge=1000, le=600_000)
    callback_timeout_ms: Integer = Field(default=3_600_000, ge=1000, le=2_592_000_000)
    max_concurrency: Integer = Field(default=8, ge=1, le=1024)

    @field_validator("headers")
    @classmethod
    def _each_once(cls, headers: dict[str, str]) -> dict[str, str]:
        if len(set(map(str.lower, headers))) < len(headers):
            raise PydanticCustomError("duplicate", "Two headers differ only in case")
        return headers


class _Listing(Paged):
    include_archived: bool = False


@routes.on("POST", "/pipeline-endpoints", statuses=(201,))
async def create_pipeline_endpoint(
    call: AuthenticatedRequest, body: JsonBody[_NewPipelineEndpoint]
) -> Json[r.PipelineEndpoint]:
    """Only this answer has the `signing_secret`. The values of `headers` are never returned."""
    given, endpoint_id, secret = await body.read(url_rules(call)), new_id(), new_secret()
    sealed = call.services.vault.seal(endpoint_id, Credentials(secret, given.headers))
    stored = {"id": endpoint_id, "header_names": sorted(given.headers), "sealed": sealed}
    columns = given.model_dump(exclude={"headers"}) | stored
    row = await call.database.write(endpoints.create_endpoint, call.org_id, columns)
    return created_reply({**views.endpoint(row), "signing_secret": secret})


@routes.on("GET", "/pipeline-endpoints")
async def list_pipeline_endpoints(
    call: AuthenticatedRequest, query: Query[_Listing]
) -> Json[r.Page[r.PipelineEndpoint]]:
    asked = query.read()
    page = await call.database.read(
        endpoints.list_endpoints, call.org_id, asked.by_text(), asked.include_archived
    )
    return list_reply(map(views.endpoint, page.rows), page)


@routes.on("GET", "/pipeline-endpoints/{endpoint_id}")
async def get_pipeline_endpoint(call: AuthenticatedRequest) -> Json[r.PipelineEndpoint]:
    row = await call.database.read(endpoints.get_endpoint, call.org_id, call.id("endpoint"))
    return json_reply(views.endpoint(row))


@routes.on("POST", "/pipeline-endpoints/{endpoint_id}/archive")
async def archive_pipeline_endpoint(call: AuthenticatedRequest) -> Json[r.PipelineEndpoint]:
    """No new definition can name it."""
    row = await call.database.write(endpoints.archive_endpoint, call.org_id, call.id("endpoint"))
    return json_reply(views.endpoint(row))
