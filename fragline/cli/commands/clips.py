"""`fragline clips`."""

from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from fragline.cli.common import AsJson, duration_option, group, in_loop, time_option
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, print_item, print_table, say, writing
from fragline.cli.results import save_media
from fragline.client.async_client import AsyncClient
from fragline.errors import FraglineError
from fragline.resources import Clip, ClipFile

app = group("Cut a span of a stream by time of day, and fetch it from the card if need be.")

_AROUND_MS = 20_000

_CLIP: Columns[Clip] = {
    "id": lambda each: each["id"],
    "status": lambda each: each["status"],
    "stream": lambda each: each["stream"],
    "from": lambda each: each["from"],
    "to": lambda each: each["to"],
}
_CLIP_IN_FULL: Columns[Clip] = {
    **_CLIP,
    "hold": lambda each: each["hold"],
    "waiting": lambda each: each["waiting"] and each["waiting"]["message"],
    "error": lambda each: each["error"] and each["error"]["message"],
}
_PART: Columns[ClipFile] = {
    "camera": lambda each: each["camera"],
    "file": lambda each: "deleted" if each["file_deleted"] else each["file_id"],
    "run": lambda each: each["run_id"],
    "gaps": lambda each: (
        ", ".join(f"{g['from']} to {g['to']} {g['reason']}" for g in each["gaps"]) or None
    ),
}
_Watch = Annotated[
    bool, typer.Option("--watch", help="Wait, and exit with 1 unless it gets ready.")
]
_Out = Annotated[
    Path | None,
    typer.Option(
        "--out", "-o", metavar="DIR", readable=False, help="Wait, and save its files here."
    ),
]


@app.command("create")
@in_loop
async def create_clip(
    stream: Annotated[str, typer.Option(metavar="NAME", help="The vehicle, or the site.")],
    at: Annotated[
        datetime | None, time_option("The moment, in this machine's zone if it has none.")
    ] = None,
    around_ms: Annotated[
        int | None, duration_option("On each side of --at (20s).", "--around")
    ] = None,
    start: Annotated[datetime | None, time_option("In place of --at.", "--from")] = None,
    end: Annotated[datetime | None, time_option("In place of --at.", "--to")] = None,
    cameras: Annotated[
        list[str] | None, typer.Option("--camera", metavar="NAME", help="Default: all of them.")
    ] = None,
    pipeline: Annotated[
        str | None,
        typer.Option("--run", metavar="PIPELINE", help="Run this on each camera's file."),
    ] = None,
    hold: Annotated[str | None, typer.Option(metavar="REASON", help="Hold its files.")] = None,
    wait_ms: Annotated[
        int | None, duration_option("Then make it of what has come (45d).", "--wait")
    ] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(help="With the same key again, no second clip is made.")
    ] = None,
    watch: _Watch = False,
    out: _Out = None,
    as_json: AsJson = False,
) -> None:
    """Make one file for each camera, exact to the frame, of at most an hour."""
    if at and not (start or end):
        around = timedelta(
            milliseconds=min(_AROUND_MS if around_ms is None else around_ms, 1 << 32)
        )
        start, end = at - around, at + around
    elif at or around_ms is not None or not (start and end):
        raise typer.BadParameter("Give --at and perhaps --around, or else --from and --to.")
    _make_folder(out)
    async with AsyncClient() as client:
        clip = await client.create_clip(
            stream,
            start,
            end,
            cameras=cameras,
            pipeline_id=pipeline and (await client.find_pipeline(pipeline))["id"],
            hold=hold,
            wait_ms=wait_ms,
            idempotency_key=idempotency_key,
        )
        await _show(client, clip, watch, out, as_json)


@app.command("get")
@in_loop
async def get_clip(
    clip_id: str, watch: _Watch = False, out: _Out = None, as_json: AsJson = False
) -> None:
    """Show a clip: what it waits for, its files and their gaps."""
    _make_folder(out)
    async with AsyncClient() as client:
        await _show(client, await client.get_clip(clip_id), watch, out, as_json)


@app.command("list")
@listing(_CLIP)
async def list_clips(
    client: AsyncClient, stream: str | None = None, status: str | None = None
) -> Pages[Clip]:
    """List clips, newest first."""
    return partial(client.list_clips, stream=stream, status=status)


@app.command("cancel")
@in_loop
async def cancel_clip(clip_id: str, as_json: AsJson = False) -> None:
    """Stop a clip that is not ready, and what was asked of the device for it."""
    async with AsyncClient() as client:
        await _show(client, await client.cancel_clip(clip_id), False, None, as_json)


def _make_folder(out: Path | None) -> None:
    if out:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)


async def _show(
    client: AsyncClient, clip: Clip, watch: bool, out: Path | None, as_json: bool
) -> None:
    if watch := watch or out is not None:
        told = None
        async for now in client.watch_clip(clip["id"]):
            clip, reason = now, f": {now['waiting']['message']}" if now["waiting"] else ""
            if told != (told := f"Clip {clip['id']} is {clip['status'].replace('_', ' ')}{reason}"):
                say(told)
    print_item(clip, _CLIP_IN_FULL, as_json)
    if clip["files"] and not as_json:
        print()
        print_table(clip["files"], _PART)
    if watch and clip["status"] != "ready":
        raise FraglineError(
            clip["error"]["message"] if clip["error"] else "The clip was cancelled."
        )
    for part in clip["files"]:
        if out and (file_id := part["file_id"]):
            path = out / Path((await client.get_file(file_id))["filename"]).name
            byte_count = await save_media(client.download_content(file_id), path)
            say(f"Saved {decimal(byte_count)} to {path}")
