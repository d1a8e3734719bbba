"""Commands that list what the server pages. They all take the same options, from here."""

import inspect
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Annotated, Any, Concatenate, Protocol, TypeVar

import typer

from fragline.cli.common import AsJson, in_loop
from fragline.cli.output import Columns, print_page
from fragline.client.async_client import AsyncClient
from fragline.resources import Page

T = TypeVar("T")


class Pages(Protocol[T]):
    """One of the client's `list_` methods, with its filters bound."""

    async def __call__(self, *, limit: int | None, cursor: str | None) -> Page[T]: ...


_Choice = Callable[Concatenate[AsyncClient, ...], Awaitable[Pages[T]]]
Limit = Annotated[int | None, typer.Option(min=1, max=200, help="Page size (50).")]
Cursor = Annotated[str | None, typer.Option(help="Where the page before ended.")]
Everything = Annotated[bool, typer.Option("--all", help="List every page.")]


async def print_listing(
    read: Pages[T],
    columns: Columns[T],
    limit: Limit,
    cursor: Cursor,
    everything: bool,
    as_json: bool,
) -> None:
    page = await read(limit=limit, cursor=cursor)
    while everything and page["next_cursor"]:
        following = await read(limit=limit, cursor=page["next_cursor"])
        page["data"] += following["data"]
        page["next_cursor"] = following["next_cursor"]
    print_page(page, columns, as_json)


def listing(columns: Columns[T]) -> Callable[[_Choice[T]], Callable[..., None]]:
    """Make a command of a function that takes a client and its own options, and picks the list."""

    def decorate(choose: _Choice[T]) -> Callable[..., None]:
        async def command(
            *,
            limit: Limit = None,
            cursor: Cursor = None,
            everything: Everything = False,
            as_json: AsJson = False,
            **options: Any,
        ) -> None:
            async with AsyncClient() as client:
                read = await choose(client, **options)
                await print_listing(read, columns, limit, cursor, everything, as_json)

        # Typer finds a command's options in its signature.
        _client, *own = inspect.signature(choose).parameters.values()
        *paging, _options = inspect.signature(command).parameters.values()
        vars(command)["__signature__"] = inspect.Signature([*own, *paging])
        return in_loop(wraps(choose)(command))

    return decorate
