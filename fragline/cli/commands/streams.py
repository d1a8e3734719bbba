"""`fragline streams`."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated

import typer
from rich.filesize import decimal

from fragline.cli.common import AsJson, duration_option, group, in_loop, time_option
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, print_item, print_json, print_rows
from fragline.client.async_client import AsyncClient
from fragline.resources import Stream

app = group("See each vehicle's health, and what footage there is of it.")


def _size(byte_count: int | None) -> str | None:
    return None if byte_count is None else decimal(byte_count)


def _month_of(stream: Stream) -> str | None:
    budget = stream["card"] and stream["card"]["budget_bytes"]
    used = _size(stream["month_bytes"])
    return f"{used} of {decimal(budget)}" if budget else used


_STREAM: Columns[Stream] = {
    "name": lambda each: each["name"],
    "online": lambda each: (
        "yes" if each["connected"] or (each["card"] and each["card"]["online"]) else "no"
    ),
    "last seen": lambda each: each["last_seen_at"],
    "card": lambda each: each["card"] and each["card"]["state"],
    "backlog": lambda each: _size(each["backlog_bytes"]),
    "month": _month_of,
    "last file": lambda each: each["last_file"] and each["last_file"]["id"],
}
_From = Annotated[datetime | None, time_option("Default: a day before --to.", "--from")]
_To = Annotated[datetime | None, time_option("Default: a day after --from, or now.", "--to")]


@app.command("list")
@listing(_STREAM)
async def list_streams(
    client: AsyncClient,
    silent_for_ms: Annotated[
        int | None, duration_option("Those not heard from for so long.", "--silent-for")
    ] = None,
) -> Pages[Stream]:
    """List streams, with devices that have sent no footage."""
    return partial(client.list_streams, silent_for_ms=silent_for_ms)


@app.command("get")
@in_loop
async def get_stream(name: str, as_json: AsJson = False) -> None:
    """Show a stream's health."""
    async with AsyncClient() as client:
        print_item(await client.get_stream_health(name), _STREAM, as_json)


@app.command("coverage")
@in_loop
async def get_coverage(
    name: str, start: _From = None, end: _To = None, as_json: AsJson = False
) -> None:
    """Show which times of each camera are on the server, and which only on the card."""
    end = end or (start + timedelta(days=1) if start else datetime.now(UTC))
    async with AsyncClient() as client:
        coverage = await client.get_stream_coverage(name, start or end - timedelta(days=1), end)
    if as_json:
        print_json(coverage)
        return
    rows: list[tuple[object, ...]] = [("CAMERA", "FROM", "TO", "WHAT")]
    for lane in coverage["cameras"]:
        spans = [(each["from"], each["to"], "on server") for each in lane["on_server"]]
        spans += [(each["from"], each["to"], "on device") for each in lane["on_device"]]
        spans += [(each["from"], each["to"], each["kind"]) for each in lane["events"]]
        rows += [(lane["camera"], *span) for span in sorted(spans)]
    print_rows(rows)


@app.command("url")
@in_loop
async def create_playback_url(
    name: str,
    start: Annotated[datetime, time_option("Where it starts.", "--from")],
    end: Annotated[datetime, time_option("At most 6 hours later.", "--to")],
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the front one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a URL that plays a camera's span as HLS, for an hour and with no key."""
    async with AsyncClient() as client:
        url = await client.create_stream_playback_url(name, start, end, camera=camera)
    if as_json:
        print_json({"url": url})
    else:
        print(url)
