"""Options and plumbing that several commands share."""

import asyncio
import os
import re
import sys
from collections.abc import Callable, Coroutine
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ParamSpec

import typer

from fragline.upload.recording import MediaSource

P = ParamSpec("P")

_UNITS_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_RATE_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def _bytes_per_s(text: str) -> int:
    parts = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([kmg]?)", text.lower())
    rate = int(float(parts[1]) * _RATE_UNITS[parts[2]]) if parts else 0
    if rate < 1:
        raise typer.BadParameter("Give bytes a second, such as 50000, 200k or 1.5M.")
    return rate


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        advice = "Give a time such as 2026-03-01T14:03Z, or '2026-03-01 14:03' for local time."
        raise typer.BadParameter(advice) from None


def time_option(help_text: str, *names: str) -> Any:
    return typer.Option(*names, parser=_moment, metavar="TIME", help=help_text)


def _duration_ms(text: str) -> int:
    parts = re.findall(r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|[smhdw])", text)
    if not parts or "".join(map("".join, parts)) != text:
        raise typer.BadParameter("Give a length of time with its unit, such as 20s, 1m30s or 24h.")
    return round(sum(float(count) * _UNITS_MS[unit] for count, unit in parts))


def duration_option(help_text: str, *names: str) -> Any:
    """Return an option whose value is in milliseconds."""
    return typer.Option(*names, parser=_duration_ms, metavar="DURATION", help=help_text)


def labels_of(pairs: list[str] | None) -> dict[str, str]:
    if any("=" not in pair for pair in pairs or ()):
        raise typer.BadParameter("A label is NAME=VALUE.", param_hint="--label")
    return dict(pair.split("=", 1) for pair in pairs or ())


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Watch = Annotated[
    bool,
    typer.Option("--watch", help="Follow the run, and exit with 1 if it fails or is cancelled."),
]
Realtime = Annotated[
    bool, typer.Option("--realtime", help="Send no faster than the video plays, as a camera would.")
]
Video = Annotated[str, typer.Argument(help="A recording, or - for standard input.")]
LimitRate = Annotated[
    int | None,
    typer.Option(parser=_bytes_per_s, metavar="N", help="Bytes a second: 50000, 200k, 1.5M."),
]
Stream = Annotated[str | None, typer.Option(metavar="NAME", help="The vehicle, or the site.")]
Streams = Annotated[
    str | None, typer.Option("--stream", metavar="PATTERN", help="A name, or such as 'north-*'.")
]
Camera = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Such as front, rear or cabin. Default: by its name."),
]
Timezone = Annotated[
    str | None,
    typer.Option(
        metavar="ZONE", help="The camera's, such as Europe/Berlin. Default: this machine's."
    ),
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="NAME=VALUE", help="Up to 32 times.")
]
IdleSeconds = Annotated[
    float | None,
    typer.Option(
        min=0,
        help="How long a file must stay unchanged to count as finished. "
        "Default: 15 if it is known to be closed, or else 600.",
    ),
]
PipelineName = Annotated[str, typer.Argument(metavar="PIPELINE", help="Its id or name.")]
# Typer would call a file that cannot be read wrong usage, where it is a failure.
DefinitionFile = typer.Option("--definition", readable=False, help="A JSON file.")
OutFile = Annotated[
    Path,
    typer.Option("--out", "-o", readable=False, help="Where to write, or - for standard output."),
]


def group(help_text: str | None = None, has_completion: bool = False) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=has_completion,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def in_loop(command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        asyncio.run(command(*args, **kwargs))

    return run


def source_of(video: str) -> MediaSource:
    if video != "-":
        return video
    if os.isatty(0):
        raise typer.BadParameter("- reads a video from a pipe, not from the terminal.")
    # Unbuffered, or a thread still reading it would keep the interpreter from ending.
    stdin = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
    stdin.name = "stdin"
    return stdin
