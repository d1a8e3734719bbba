"""`fragline webhooks`."""

from functools import partial
from typing import Annotated

import typer

from fragline.cli.common import AsJson, duration_option, group, in_loop
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, print_item, print_with_secret
from fragline.client.async_client import AsyncClient
from fragline.resources import Webhook, WebhookDelivery

app = group("Have events sent to your own URLs.")

_WEBHOOK: Columns[Webhook] = {
    "id": lambda each: each["id"],
    "url": lambda each: each["url"],
    "topics": lambda each: ", ".join(each["topics"]),
    "alerts": lambda each: _alerts_text(each),
    "created": lambda each: each["created_at"],
    "error": lambda each: each["error"],
}
_DELIVERY: Columns[WebhookDelivery] = {
    "id": lambda each: each["id"],
    "topic": lambda each: each["topic"],
    "status": lambda each: each["status"],
    "attempt": lambda each: each["attempt"],
    "created": lambda each: each["created_at"],
    "next attempt": lambda each: each["next_attempt_at"],
    "error": lambda each: each["error"],
}


def _words(lists: list[str]) -> list[str]:
    return ",".join(lists).replace(",", " ").split()


def _alerts_text(webhook: Webhook) -> str | None:
    least, cooldown_ms = webhook["min_confidence"], webhook["cooldown_ms"]
    parts = (
        ", ".join(webhook["kinds"]),
        webhook["streams"] and f"in {', '.join(webhook['streams'])}",
        least is not None and f"confidence {least:g} or more",
        cooldown_ms and f"{cooldown_ms / 1000:g} s apart",
    )
    return "; ".join(map(str, filter(None, parts))) or None


@app.command("create")
@in_loop
async def create_webhook(
    url: str,
    topics: Annotated[
        list[str],
        typer.Option(
            "--topic", "--topics", metavar="T,...", help="Such as file.ready or 'file.*'."
        ),
    ],
    kinds: Annotated[
        list[str] | None,
        typer.Option("--kind", "--kinds", metavar="K,...", help="Alert only of these findings."),
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(min=0, max=1, help="For an alert.")
    ] = None,
    streams: Annotated[
        list[str] | None,
        typer.Option("--stream", "--streams", metavar="PATTERN", help="Alert only of these."),
    ] = None,
    cooldown_ms: Annotated[
        int | None, duration_option("Between a stream's alerts of one kind.", "--cooldown")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add a webhook, and print the secret that its requests are signed with."""
    async with AsyncClient() as client:
        webhook = await client.create_webhook(
            url,
            _words(topics),
            kinds=_words(kinds or []),
            min_confidence=min_confidence,
            streams=streams,
            cooldown_ms=cooldown_ms,
        )
    print_with_secret(webhook, _WEBHOOK, webhook["signing_secret"], as_json)


@app.command("list")
@listing(_WEBHOOK)
async def list_webhooks(client: AsyncClient) -> Pages[Webhook]:
    """List webhooks, newest first."""
    return client.list_webhooks


@app.command("get")
@in_loop
async def get_webhook(webhook_id: str, as_json: AsJson = False) -> None:
    """Show a webhook."""
    async with AsyncClient() as client:
        print_item(await client.get_webhook(webhook_id), _WEBHOOK, as_json)


@app.command("delete")
@in_loop
async def delete_webhook(webhook_id: str, as_json: AsJson = False) -> None:
    """Remove a webhook. What it has not been sent yet is dropped."""
    async with AsyncClient() as client:
        print_item(await client.delete_webhook(webhook_id), _WEBHOOK, as_json)


@app.command("deliveries")
@listing(_DELIVERY)
async def list_deliveries(
    client: AsyncClient,
    webhook_id: str,
    status: Annotated[str | None, typer.Option(help="pending, delivered or failed.")] = None,
) -> Pages[WebhookDelivery]:
    """Show the last week's deliveries, newest first."""
    return partial(client.list_webhook_deliveries, webhook_id, status=status)
