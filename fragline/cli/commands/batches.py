"""`fragline batches`."""

import json
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from fragline.cli.common import AsJson, PipelineName, Streams, group, in_loop, time_option
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, print_item, say
from fragline.client.async_client import AsyncClient
from fragline.errors import FraglineError, PipelineApiError
from fragline.resources import PipelineBatch
from fragline.validation import UUID_PATTERN

app = group("Run a pipeline on many files.")

MAX_FILES = 1000

_COUNTS: Columns[PipelineBatch] = {
    "pending": lambda each: each["pending_count"],
    "running": lambda each: each["running_count"],
    "succeeded": lambda each: each["succeeded_count"],
    "filtered": lambda each: each["filtered_count"],
    "failed": lambda each: each["failed_count"],
    "cancelled": lambda each: each["cancelled_count"],
}
_BATCH: Columns[PipelineBatch] = {
    "id": lambda each: each["id"],
    "status": lambda each: each["status"],
    "runs": lambda each: f"{each['run_count']}{'+' * each['listing']}",
    **_COUNTS,
    "created": lambda each: each["created_at"],
}
_Watch = Annotated[
    bool, typer.Option("--watch", help="Wait, and exit with 1 if a run fails or is cancelled.")
]


def read_file_ids(path: Path) -> dict[str, int]:
    """Read a list of file ids, and return each with the number of its line."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise FraglineError(f"Cannot read {path}: {error.strerror}.") from error
    lines: dict[str, int] = {}
    # Ids are ASCII, so a comment in another encoding does no harm.
    text = data.decode(json.detect_encoding(data), errors="replace")
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not (file_id := line.partition("#")[0].strip().lower()):
            continue
        if not re.fullmatch(UUID_PATTERN, file_id):
            raise FraglineError(f"{path}, line {number}: {file_id[:60]!r} is not a file's id.")
        if file_id in lines:
            raise FraglineError(
                f"{path}, line {number}: This file is on line {lines[file_id]} too."
            )
        if len(lines) == MAX_FILES:
            raise FraglineError(f"{path}, line {number}: A batch has at most {MAX_FILES} files.")
        lines[file_id] = number
    if not lines:
        raise FraglineError(f"{path} lists no files.")
    return lines


async def _show(client: AsyncClient, batch: PipelineBatch, watch: bool, as_json: bool) -> None:
    if watch:
        async for now in client.watch_pipeline_batch(batch["id"]):
            say(", ".join(f"{n} {name}" for name, count in _COUNTS.items() if (n := count(now))))
            batch = now
    print_item(batch, _BATCH, as_json)
    if watch and batch["failed_count"] + batch["cancelled_count"]:
        say(f"error: Not every run succeeded. See: fragline runs list --batch {batch['id']}", "red")
        raise typer.Exit(1)


@app.command("create")
@in_loop
async def create_batch(
    pipeline: PipelineName,
    files: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="A file's id a line, or - for a pipe."),
    ] = None,
    stream: Streams = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    from_: Annotated[datetime | None, time_option("Recorded from then on.", "--from")] = None,
    to: Annotated[datetime | None, time_option("Recorded before then.")] = None,
    alerts: Annotated[bool, typer.Option("--alerts", help="Let its findings raise them.")] = False,
    max_in_flight: Annotated[int | None, typer.Option(help="Runs at once (100).")] = None,
    version: Annotated[int | None, typer.Option(min=1, help="Default: the promoted one.")] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(help="With the same key again, no second batch is made.")
    ] = None,
    watch: _Watch = False,
    as_json: AsJson = False,
) -> None:
    """Start a run for each recording of some streams and times, or for up to 1000 listed files."""
    if bool(files) == bool(stream or camera or from_ or to):
        raise typer.BadParameter("Give either --files, or any of --stream, --camera, --from, --to.")
    lines = read_file_ids(files) if files else {}
    async with AsyncClient() as client:
        try:
            batch = await client.create_pipeline_batch(
                (await client.find_pipeline(pipeline))["id"],
                lines or None,
                stream=stream,
                camera=camera,
                from_=from_,
                to=to,
                alerts=alerts,
                version=version,
                max_in_flight=max_in_flight,
                idempotency_key=idempotency_key,
            )
        except PipelineApiError as error:
            for file_id in error.file_ids:
                say(f"{files}, line {lines[file_id]}: {file_id} ({error.code})")
            raise
        await _show(client, batch, watch, as_json)


@app.command("list")
@listing(_BATCH)
async def list_batches(client: AsyncClient) -> Pages[PipelineBatch]:
    """List batches, newest first."""
    return client.list_pipeline_batches


@app.command("get")
@in_loop
async def get_batch(batch_id: str, watch: _Watch = False, as_json: AsJson = False) -> None:
    """Show how far a batch has come."""
    async with AsyncClient() as client:
        await _show(client, await client.get_pipeline_batch(batch_id), watch, as_json)


@app.command("cancel")
@in_loop
async def cancel_batch(batch_id: str, as_json: AsJson = False) -> None:
    """Cancel each of its runs that has not ended."""
    async with AsyncClient() as client:
        await _show(client, await client.cancel_pipeline_batch(batch_id), False, as_json)
