"""Webhooks, and the log of their deliveries."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from api import views
from api.http.inputs import JsonBody, Query
from api.http.paging import Paged, list_reply
from api.http.replies import Json, created_reply, json_reply
from api.http.request import AuthenticatedRequest
from api.http.routing import Routes
from api.routes.pipelines.outgoing_urls import OutgoingUrl, url_rules
from fragline import resources as r
from fragline.errors import Refusal
from fragline.outputs import Kind
from fragline.resources import DeliveryStatus
from fragline.signatures import new_secret
from fragline.validation import Integer, Name, Share, StrictModel, issue
from store.access.vault import Credentials
from store.database import Reader
from store.database.schema import WebhookRow
from store.ids import new_id
from store.webhooks import model as webhooks

routes = Routes()


def _topic(topic: str) -> str:
    if topic not in webhooks.PATTERNS:
        message = f"No such topic. Use *, KIND.* or one of: {', '.join(webhooks.TOPICS)}"
        raise PydanticCustomError("invalid_value", message)
    return topic


_Topic = Annotated[
    str, AfterValidator(_topic), Field(json_schema_extra={"enum": [*sorted(webhooks.PATTERNS)]})
]


class _NewWebhook(StrictModel):
    url: OutgoingUrl
    topics: list[_Topic] = Field(min_length=1, max_length=64)
    kinds: list[Kind] = Field(default=[], max_length=64)
    min_confidence: Share | None = None
    streams: list[Name] = Field(default=[], max_length=64)
    cooldown_ms: Integer = Field(default=0, ge=0, le=7 * 86_400_000)

    def alert_rule(self) -> webhooks.AlertRule | None:
        given = self.model_dump(exclude={"url", "topics"}, exclude_defaults=True)
        if webhooks.wants_alerts(self.topics):
            return webhooks.AlertRule(**given)
        message = f"Only the topic {webhooks.ALERT_TOPIC} goes by this. Add it to 'topics'."
        if issues := [issue((name,), "not_allowed", message) for name in given]:
            raise Refusal("invalid_request", issues=issues)
        return None


class _Listing(Paged):
    status: DeliveryStatus | None = None


def _with_errors(reader: Reader, rows: Sequence[WebhookRow]) -> list[r.Webhook]:
    return [views.webhook(row, webhooks.delivery_error(reader, row.id)) for row in rows]


@routes.on("POST", "/webhooks", statuses=(201,))
async def create_webhook(
    call: AuthenticatedRequest, body: JsonBody[_NewWebhook]
) -> Json[r.Webhook]:
    """Only this answer has the `signing_secret`."""
    given, webhook_id, secret = await body.read(url_rules(call)), new_id(), new_secret()
    sealed = call.services.vault.seal(webhook_id, Credentials(secret, {}))
    new = (webhook_id, given.url, list(dict.fromkeys(given.topics)), sealed, given.alert_rule())
    row = await call.database.write(webhooks.create_webhook, call.org_id, *new)
    return created_reply({**views.webhook(row), "signing_secret": secret})


@routes.on("GET", "/webhooks")
async def list_webhooks(call: AuthenticatedRequest, query: Query[Paged]) -> Json[r.Page[r.Webhook]]:
    page = await call.database.read(webhooks.list_webhooks, call.org_id, query.read().by_text())
    return list_reply(await call.database.read(_with_errors, page.rows), page)


@routes.on("GET", "/webhooks/{webhook_id}")
async def get_webhook(call: AuthenticatedRequest) -> Json[r.Webhook]:
    row = await call.database.read(webhooks.get_webhook, call.org_id, call.id("webhook"))
    return json_reply(views.webhook(row, await call.database.read(webhooks.delivery_error, row.id)))


@routes.on("DELETE", "/webhooks/{webhook_id}")
async def delete_webhook(call: AuthenticatedRequest) -> Json[r.Webhook]:
    """What has not been sent is dropped."""
    row = await call.database.write(webhooks.delete_webhook, call.org_id, call.id("webhook"))
    return json_reply(views.webhook(row))


@routes.on("GET", "/webhooks/{webhook_id}/deliveries")
async def list_webhook_deliveries(
    call: AuthenticatedRequest, query: Query[_Listing]
) -> Json[r.Page[r.WebhookDelivery]]:
    """A week's log."""
    asked = query.read()
    page = await call.database.read(
        webhooks.list_deliveries, call.org_id, call.id("webhook"), asked.by_text(), asked.status
    )
    return list_reply(map(views.delivery, page.rows), page)
