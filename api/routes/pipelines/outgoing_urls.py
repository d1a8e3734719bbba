"""The URL of an endpoint or a webhook, as it is registered."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo
from pydantic_core import PydanticCustomError

from api.http.request import Call
from store.webhooks import addresses


def _checked(url: str, info: ValidationInfo) -> str:
    if flaw := addresses.flaw_of(url):
        raise PydanticCustomError("invalid_value", flaw.rstrip("."))
    if not (info.context or {}).get("allows_private") and (said := addresses.objection_to(url)):
        raise PydanticCustomError("not_allowed", said.rstrip("."))
    return url


OutgoingUrl = Annotated[str, Field(max_length=2048), AfterValidator(_checked)]


def url_rules(call: Call) -> dict[str, Any]:
    return {"allows_private": call.services.settings.allow_private_endpoints}
