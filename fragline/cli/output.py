"""Printing. Results go to standard output, all else to standard error, and text stays text."""

import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import orjson
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from fragline.errors import FraglineError
from fragline.resources import Failure, Outage, Page

T = TypeVar("T")
Columns = Mapping[str, Callable[[T], object]]

console = Console(stderr=True, highlight=False, soft_wrap=True)


def printable(value: object) -> str:
    # A name from a device must not be able to move the cursor, or to forge a line.
    text = "-" if value is None else str(value)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(message: str, style: str = "") -> None:
    console.print(Text(printable(message), style))


def cause_of(error: Failure) -> str:
    """Return the first line of an error's message. A traceback may follow it."""
    return error["message"].partition("\n")[0]


def clock(time_ms: int | None) -> str:
    if time_ms is None:
        return "-"
    minutes, tenths = divmod(round(time_ms / 100), 600)
    lead = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{lead}:{tenths / 10:04.1f}"


def json_bytes(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def print_json(value: object, on_one_line: bool = False) -> None:
    sys.stdout.buffer.write(orjson.dumps(value) + b"\n" if on_one_line else json_bytes(value))
    sys.stdout.buffer.flush()


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    """Print rows aligned, and never wrapped or cut, so that ids can be copied."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())


def print_table(items: Iterable[T], columns: Columns[T]) -> None:
    rows = ([column(item) for column in columns.values()] for item in items)
    print_rows([[name.upper() for name in columns], *rows])


def print_item(item: T, columns: Columns[T], as_json: bool) -> None:
    if as_json:
        print_json(item)
    else:
        print_rows((name, column(item)) for name, column in columns.items())


def print_with_secret(item: T, columns: Columns[T], secret: str, as_json: bool) -> None:
    print_item(item, {**columns, "signing secret": lambda _: secret}, as_json)
    say("Store the signing secret now. It is not shown again.", "bold")


def print_page(page: Page[T], columns: Columns[T], as_json: bool) -> None:
    if as_json:
        print_json(page)
        return
    print_table(page["data"], columns)
    if page["next_cursor"]:
        say(f"There are more: pass --all, or --cursor {page['next_cursor']}")


async def as_page(items: AsyncIterator[T]) -> Page[T]:
    return {"data": [item async for item in items], "next_cursor": None}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FraglineError(f"Cannot write {path}: {error.strerror}.") from error


def outage_text(outage: Outage | None) -> str | None:
    return f"unavailable since {outage['since']}: {outage['message']}" if outage else None


def failed_windows_text(count: int) -> str:
    return f"{count} window{'s' * (count != 1)} failed"
