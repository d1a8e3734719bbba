"""`fragline keys`. They work on the store itself, whether or not a server is running."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from api.commands.common import DataFolder
from fragline.cli.common import AsJson, duration_option, group, in_loop, time_option
from fragline.cli.output import Columns, print_item, print_json, print_page, say
from fragline.resources import KeyScope

if TYPE_CHECKING:
    from store.access.keys import KeyWithOrg
    from store.database import Database

app = group("Create, list and revoke API keys.")

_LONGEST_LIFE_MS = 36_500 * 86_400_000
_KEY: Columns[dict[str, Any]] = {
    "id": lambda each: each["id"],
    "org": lambda each: each["org"],
    "name": lambda each: each["name"],
    "scope": lambda each: each["scope"],
    "streams": lambda each: " ".join(each["streams"]) or None,
    "pipelines": lambda each: " ".join(each["pipelines"]) or None,
    "sees": lambda each: "redacted only" if each["redacted_only"] else None,
    "created": lambda each: each["created_at"],
    "last used": lambda each: each["last_used_at"],
    "expires": lambda each: each["expires_at"],
    "revoked": lambda each: each["revoked_at"],
}


def _name(text: str) -> str:
    if not (1 <= len(text) <= 255 and text.isprintable() and text.strip()):
        raise typer.BadParameter("A name is 1-255 printable characters, not all spaces.")
    return text


@asynccontextmanager
async def _database(data: Path | None, may_be_new: bool = False) -> AsyncIterator["Database"]:
    from api.server.backends import check_installed, make_database
    from api.server.settings import load_settings

    settings = load_settings(data=data)
    if not may_be_new:  # a mistyped folder must not pass for an installation with no keys
        check_installed(settings)
    database = make_database(settings)
    try:
        await database.open()
        yield database
    finally:
        await database.close()


def _view(key: "KeyWithOrg") -> dict[str, Any]:
    from api import views

    return {**views.key(key), "org": key.org_name}


@app.command("create")
@in_loop
async def create_key(
    data: DataFolder = None,
    org: Annotated[
        str, typer.Option(parser=_name, metavar="NAME", help="Created if it is new.")
    ] = "default",
    name: Annotated[
        str | None,
        typer.Option(parser=_name, metavar="WHO", help="The person or device that holds it."),
    ] = None,
    scope: Annotated[
        KeyScope,
        typer.Option(
            help="ingest uploads, read watches and searches, review decides, audit reads the log."
        ),
    ] = "full",
    stream: Annotated[
        list[str] | None,
        typer.Option(parser=_name, metavar="GLOB", help="Limit it to these streams."),
    ] = None,
    pipeline: Annotated[
        list[str] | None,
        typer.Option(parser=_name, metavar="P", help="Limit an ingest key to these pipelines."),
    ] = None,
    expires_in_ms: Annotated[int | None, duration_option("How long it works.", "--expires")] = None,
    expires_at: Annotated[datetime | None, time_option("When it stops working.")] = None,
    redacted_only: Annotated[
        bool, typer.Option("--redacted-only", help="Limit a read key to redacted copies.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a new key. Only its hash is stored."""
    from store.access import keys
    from store.access.audit import OPERATOR
    from store.database import now_ms

    if (pipeline and scope != "ingest") or (redacted_only and scope != "read"):
        raise typer.BadParameter(
            "--pipeline needs --scope ingest, and --redacted-only --scope read."
        )
    if expires_in_ms is not None and expires_at:
        raise typer.BadParameter("Give --expires or --expires-at, not both.")
    ends_ms = round(expires_at.timestamp() * 1000) if expires_at else None
    if expires_in_ms is not None:
        ends_ms = now_ms() + min(expires_in_ms, _LONGEST_LIFE_MS)
    limits = (stream or (), pipeline or (), OPERATOR, ends_ms, redacted_only)
    async with _database(data, may_be_new=True) as database:
        record, key = await database.write(keys.create_key, org, name, scope, *limits)
    if as_json:
        print_json(_view(record) | {"key": key})
    else:
        say(f"This is key {record.id}, of the organization {org}. It is not shown again.")
        print(key)


@app.command("list")
@in_loop
async def list_keys(
    data: DataFolder = None,
    org: Annotated[str | None, typer.Option(parser=_name, metavar="NAME")] = None,
    as_json: AsJson = False,
) -> None:
    """List keys, newest first."""
    from store.access import keys

    async with _database(data) as database:
        records = await database.read(keys.list_keys, org)
    print_page({"data": [_view(each) for each in records], "next_cursor": None}, _KEY, as_json)


@app.command("revoke")
@in_loop
async def revoke_key(
    key: Annotated[str, typer.Argument(parser=_name, help="Its id, or the key itself.")],
    data: DataFolder = None,
    as_json: AsJson = False,
) -> None:
    """Stop a key, and the sessions, tokens and links that it made, from working."""
    from store.access import keys

    async with _database(data) as database:
        print_item(_view(await database.write(keys.revoke_key, key)), _KEY, as_json)
