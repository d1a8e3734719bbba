"""The URL of an endpoint or a webhook, as it is registered."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo
from pydantic_core import PydanticCustomError

from api.http.request import AuthenticatedRequest
from store.webhooks import addresses


def _checked(url: str, info: ValidationInfo) -> str:
    if parse_error := addresses.flaw_of(url):
        raise PydanticCustomError("invalid_value", parse_error.rstrip("."))
    if not (info.context or {}).get("allows_private") and (said := addresses.objection_to(url)):
        raise PydanticCustomError("not_allowed", said.rstrip("."))
    return url


OutgoingUrl = Annotated[str, Field(max_length=2048), AfterValidator(_checked)]


def url_rules(call: AuthenticatedRequest) -> dict[str, Any]:
    return {"allows_private": call.services.settings.allow_private_endpoints}
