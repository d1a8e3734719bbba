"""Options and plumbing that several commands share."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ParamSpec

import typer

from fragline.client.recording import MediaSource

P = ParamSpec("P")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int | None, typer.Option(min=1, max=200, help="Page size (50).")]
Cursor = Annotated[str | None, typer.Option(help="Where the page before ended.")]
Everything = Annotated[bool, typer.Option("--all", help="List every page.")]
Watch = Annotated[
    bool,
    typer.Option("--watch", help="Follow the run, and exit with 1 if it fails or is cancelled."),
]
Realtime = Annotated[
    bool, typer.Option("--realtime", help="Send no faster than the video plays, as a camera would.")
]
Video = Annotated[str, typer.Argument(help="An MP4 or MOV file, or - for standard input.")]
PipelineName = Annotated[str, typer.Argument(metavar="PIPELINE", help="Its id or name.")]
# Typer would call a file that cannot be read wrong usage, where it is a failure.
DefinitionFile = typer.Option("--definition", readable=False, help="A JSON file.")
OutFile = Annotated[
    Path,
    typer.Option("--out", "-o", readable=False, help="Where to write, or - for standard output."),
]


def group(help_text: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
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
