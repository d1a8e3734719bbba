"""`fragline audit` and `fragline usage`."""

from datetime import datetime
from functools import partial
from typing import Annotated

import typer
from rich.filesize import decimal

from fragline.cli.common import AsJson, in_loop, time_option
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, print_json, print_table
from fragline.client.async_client import AsyncClient
from fragline.resources import Allowance, AuditEntry

_ENTRY: Columns[AuditEntry] = {
    "at": lambda each: each["at"],
    "action": lambda each: each["action"],
    "actor": lambda each: each["actor"],
    "address": lambda each: each["address"],
    "file": lambda each: each["file_id"],
    "details": lambda each: " ".join(f"{n}={v}" for n, v in each["details"].items()) or None,
}
_ALLOWANCE: Columns[tuple[str, Allowance]] = {
    "of": lambda each: each[0],
    "open uploads": lambda each: f"{each[1]['open_uploads']} of {each[1]['max_open_uploads']}",
    "stored": lambda each: (
        f"{decimal(each[1]['stored_bytes'])} of {decimal(each[1]['max_stored_bytes'])}"
    ),
    "requests a second": lambda each: f"up to {each[1]['max_requests_per_s']:g}",
}


@listing(_ENTRY)
async def audit(
    client: AsyncClient,
    action: Annotated[str | None, typer.Option(help="Such as file.fetched.")] = None,
    file_id: Annotated[str | None, typer.Option("--file", metavar="ID")] = None,
    filename: Annotated[str | None, typer.Option(help="A part of a file's name.")] = None,
    actor: Annotated[str | None, typer.Option(metavar="NAME", help="A key's name.")] = None,
    since: Annotated[datetime | None, time_option("Entries at or after it.")] = None,
    until: Annotated[datetime | None, time_option("Entries before it.")] = None,
) -> Pages[AuditEntry]:
    """List who made keys, tokens, holds, deletions and decisions, and who fetched footage."""
    return partial(
        client.list_audit_entries,
        action=action,
        file_id=file_id,
        filename=filename,
        actor=actor,
        since=since,
        until=until,
    )


@in_loop
async def usage(
    key_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, that of your own key.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how near the organization and a key are to their limits."""
    async with AsyncClient() as client:
        found = await client.get_usage(key_name=key_name)
    if as_json:
        print_json(found)
    else:
        key = (f"key {found['key_name']}", found["key"])
        print_table([("organization", found["organization"]), key], _ALLOWANCE)
