"""`fragline endpoints`."""

from functools import partial
from typing import Annotated

import typer

from fragline.cli.common import AsJson, group, in_loop
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, outage_text, print_item, print_with_secret
from fragline.client.async_client import AsyncClient
from fragline.resources import PipelineEndpoint

app = group("Register and archive your own services.")

_ENDPOINT: Columns[PipelineEndpoint] = {
    "id": lambda each: each["id"],
    "name": lambda each: each["name"],
    "url": lambda each: each["url"],
    "concurrency": lambda each: each["max_concurrency"],
    "created": lambda each: each["created_at"],
    "archived": lambda each: each["archived_at"],
    "outage": lambda each: outage_text(each["outage"]),
}
_IN_FULL: Columns[PipelineEndpoint] = {
    **_ENDPOINT,
    "headers": lambda each: ", ".join(each["header_names"]) or None,
    "timeout ms": lambda each: each["timeout_ms"],
    "callback timeout ms": lambda each: each["callback_timeout_ms"],
}


@app.command("create")
@in_loop
async def create_endpoint(
    url: str,
    name: Annotated[str | None, typer.Option(help="By which definitions can call it.")] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Sent with each request.")
    ] = None,
    timeout_ms: Annotated[int | None, typer.Option(help="For the answer (30000).")] = None,
    callback_timeout_ms: Annotated[
        int | None, typer.Option(help="For a callback or a heartbeat after a 202 (3600000).")
    ] = None,
    max_concurrency: Annotated[int | None, typer.Option(help="Requests at once (8).")] = None,
    as_json: AsJson = False,
) -> None:
    """Register a service, and print the secret that its requests are signed with."""
    pairs = [each.partition(":") for each in header or ()]
    if not all(colon for _, colon, _ in pairs):
        raise typer.BadParameter("A header is 'NAME: VALUE'.", param_hint="--header")
    async with AsyncClient() as client:
        endpoint = await client.create_pipeline_endpoint(
            url,
            name=name,
            headers={field: value for field, _, value in pairs},
            timeout_ms=timeout_ms,
            callback_timeout_ms=callback_timeout_ms,
            max_concurrency=max_concurrency,
        )
    print_with_secret(endpoint, _IN_FULL, endpoint["signing_secret"], as_json)


@app.command("list")
@listing(_ENDPOINT)
async def list_endpoints(
    client: AsyncClient,
    include_archived: Annotated[bool, typer.Option("--include-archived")] = False,
) -> Pages[PipelineEndpoint]:
    """List endpoints, newest first."""
    return partial(client.list_pipeline_endpoints, include_archived=include_archived)


@app.command("get")
@in_loop
async def get_endpoint(endpoint_id: str, as_json: AsJson = False) -> None:
    """Show an endpoint."""
    async with AsyncClient() as client:
        print_item(await client.get_pipeline_endpoint(endpoint_id), _IN_FULL, as_json)


@app.command("archive")
@in_loop
async def archive_endpoint(endpoint_id: str, as_json: AsJson = False) -> None:
    """Stop calling an endpoint. Runs that still need it fail."""
    async with AsyncClient() as client:
        print_item(await client.archive_pipeline_endpoint(endpoint_id), _IN_FULL, as_json)
