"""Webhooks, and the log of their deliveries."""

from typing import Annotated

from aiohttp import web
from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from api import views
from api.call import Call, Routes
from api.outgoing_urls import OutgoingUrl, url_rules
from api.paging import Paged, list_reply
from api.replies import created_reply, json_reply
from fragline.resources import DeliveryStatus
from fragline.signatures import new_secret
from fragline.validation import StrictModel
from store import webhooks
from store.ids import new_id
from store.vault import Credentials

routes = Routes()


def _topic(topic: str) -> str:
    if topic not in webhooks.PATTERNS:
        message = f"No such topic. Use *, KIND.* or one of: {', '.join(webhooks.TOPICS)}"
        raise PydanticCustomError("invalid_value", message)
    return topic


class _NewWebhook(StrictModel):
    url: OutgoingUrl
    topics: list[Annotated[str, AfterValidator(_topic)]] = Field(min_length=1, max_length=64)


class _Listing(Paged):
    status: DeliveryStatus | None = None


@routes.on("POST", "/webhooks")
async def create_webhook(call: Call) -> web.Response:
    body, webhook_id, secret = await call.body(_NewWebhook, url_rules(call)), new_id(), new_secret()
    sealed = call.services.vault.seal(webhook_id, Credentials(secret, {}))
    new = (webhook_id, body.url, list(dict.fromkeys(body.topics)), sealed)
    row = await call.database.write(webhooks.create_webhook, call.org_id, *new)
    return created_reply({**views.webhook(row), "signing_secret": secret})


@routes.on("GET", "/webhooks")
async def list_webhooks(call: Call) -> web.Response:
    page = await call.database.read(
        webhooks.list_webhooks, call.org_id, call.query(Paged).by_text()
    )
    return list_reply(map(views.webhook, page.rows), page)


@routes.on("GET", "/webhooks/{webhook_id}")
async def get_webhook(call: Call) -> web.Response:
    row = await call.database.read(webhooks.get_webhook, call.org_id, call.id("webhook"))
    return json_reply(views.webhook(row))


@routes.on("DELETE", "/webhooks/{webhook_id}")
async def delete_webhook(call: Call) -> web.Response:
    row = await call.database.write(webhooks.delete_webhook, call.org_id, call.id("webhook"))
    return json_reply(views.webhook(row))


@routes.on("GET", "/webhooks/{webhook_id}/deliveries")
async def list_deliveries(call: Call) -> web.Response:
    query = call.query(_Listing)
    page = await call.database.read(
        webhooks.list_deliveries, call.org_id, call.id("webhook"), query.by_text(), query.status
    )
    return list_reply(map(views.delivery, page.rows), page)
