"""`fragline files`."""

from collections.abc import AsyncIterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.filesize import decimal

from fragline.cli.common import AsJson, Labels, OutFile, group, in_loop, labels_of, time_option
from fragline.cli.listing import Pages, listing
from fragline.cli.output import Columns, as_page, clock, print_item, print_json, print_page, say
from fragline.cli.results import print_outputs, save_media
from fragline.client.api import FileChange
from fragline.client.async_client import AsyncClient
from fragline.resources import Attachment, File, FileNamespace, StoredFragment, StreamStatus
from fragline.upload.card import read_sidecar
from fragline.upload.transfer import filename_of

app = group("List, read, correct, download, verify, hold and delete files.")


def _hold_of(file: File) -> str | None:
    if (hold := file["hold"]) is None:
        return None
    where = "" if hold["file_id"] == file["id"] else f", on its source {hold['file_id']}"
    return f"{hold['reason']} ({hold['placed_by']}{where})"


def _nearest_of(file: File) -> str:
    if (nearest := file.get("nearest")) is None:
        return ""
    return f" ({nearest['distance_m']:.0f} m away at {clock(nearest['t_ms'])})"


_FILE: Columns[File] = {
    "id": lambda each: each["id"],
    "status": lambda each: each["status"],
    "size": lambda each: decimal(each["byte_size"]),
    "watermark": lambda each: clock(each["watermark_ms"]),
    "created": lambda each: each["created_at"],
    "stream": lambda each: each["stream"],
    "camera": lambda each: each["camera"],
    "recorded": lambda each: each["recorded_at"],
    "filename": lambda each: each["filename"] + _nearest_of(each),
}
_ATTACHMENT: Columns[Attachment] = {
    "id": lambda each: each["id"],
    "size": lambda each: decimal(each["byte_size"]),
    "name": lambda each: each["name"],
}
_FILE_IN_FULL: Columns[File] = {
    **_FILE,
    "labels": lambda each: " ".join(f"{n}={v}" for n, v in each["labels"].items()) or None,
    "clock": lambda each: each["clock_source"],
    "path": lambda each: each["path"],
    "siblings": lambda each: " ".join(each["sibling_file_ids"]) or None,
    "previous": lambda each: each["previous_file_id"],
    "source": lambda each: each["source"] and each["source"]["file_id"],
    "clip": lambda each: each["clip"] and each["clip"]["id"],
    "hold": _hold_of,
    "tracks": lambda each: ", ".join(f"{t['track_id']}: {t['codec']}" for t in each["tracks"]),
    "warnings": lambda each: " ".join(warning["message"] for warning in each["warnings"]) or None,
    "error": lambda each: each["error"] and each["error"]["message"],
}
_STREAM: Columns[StreamStatus] = {
    "connected": lambda each: "yes" if each["connected"] else "no",
    "file": lambda each: each["file_id"],
    "run": lambda each: each["run_id"],
    "watermark": lambda each: clock(each["watermark_ms"]),
    "error": lambda each: each["error"] and each["error"]["message"],
}
_FRAGMENT: Columns[StoredFragment] = {
    "index": lambda each: each["index"],
    "bytes": lambda each: each["byte_size"],
    "sha256": lambda each: each["sha256"],
}
_NAMESPACE: Columns[FileNamespace] = {
    "namespace": lambda each: each["namespace"],
    "type": lambda each: each["type"],
    "status": lambda each: each["status"],
    "run": lambda each: each["run_id"],
}


@app.command("list")
@listing(_FILE)
async def list_files(
    client: AsyncClient,
    status: str | None = None,
    stream: Annotated[
        str | None, typer.Option(metavar="NAME", help="Or a pattern, such as 'truck-*'.")
    ] = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    near: Annotated[
        str | None, typer.Option(metavar="LAT,LON,METRES", help="Those that came that near.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="All must match.")
    ] = None,
    at: Annotated[datetime | None, time_option("Those that were being recorded then.")] = None,
    recorded_from: Annotated[datetime | None, time_option("Those that reach past it.")] = None,
    recorded_to: Annotated[datetime | None, time_option("Those that start before it.")] = None,
    source: Annotated[
        str | None, typer.Option(metavar="FILE_ID", help="Those that a step made from this file.")
    ] = None,
    held: Annotated[bool | None, typer.Option("--held/--not-held", help="By any hold.")] = None,
) -> Pages[File]:
    """List files, newest first."""
    if at and (recorded_from or recorded_to):
        raise typer.BadParameter("Give --at, or --recorded-from and --recorded-to.")
    return partial(
        client.list_files,
        status=status,
        stream=stream,
        camera=camera,
        near=near,
        label=label,
        recorded_from=recorded_from or at,
        recorded_to=recorded_to or at,
        source_file_id=source,
        held=held,
    )


@app.command("get")
@in_loop
async def get_file(file_id: str, as_json: AsJson = False) -> None:
    """Show a file, its tracks and its warnings."""
    async with AsyncClient() as client:
        print_item(await client.get_file(file_id), _FILE_IN_FULL, as_json)


@app.command("edit")
@in_loop
async def edit_file(
    file_id: str,
    recorded_at: Annotated[datetime | None, time_option("When it starts.")] = None,
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="'' clears it.")] = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME", help="'' clears it.")] = None,
    labels: Labels = None,
    unlabel: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Take this label off.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Correct where and when a file was recorded. Its other labels stay."""
    given = {"recorded_at": recorded_at, "stream": stream, "camera": camera}
    changes: dict[str, FileChange] = {n: v or None for n, v in given.items() if v is not None}
    if not (changes or labels or unlabel):
        raise typer.BadParameter("Give --recorded-at, --stream, --camera, --label or --unlabel.")
    async with AsyncClient() as client:
        if labels or unlabel:
            merged = (await client.get_file(file_id))["labels"] | labels_of(labels)
            changes["labels"] = {n: v for n, v in merged.items() if n not in (unlabel or ())}
        print_item(await client.update_file(file_id, **changes), _FILE_IN_FULL, as_json)


@app.command("telemetry")
@in_loop
async def get_telemetry(
    file_id: str,
    form: Annotated[Literal["csv", "gpx"], typer.Option("--format")] = "csv",
    out: OutFile = Path("-"),
    start_ms: int = 0,
    end_ms: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Print or save a file's fixes. With --json, its accelerations too."""
    async with AsyncClient() as client:
        if as_json and str(out) == "-":
            print_json(await client.get_file_telemetry(file_id, start_ms, end_ms))
        else:
            await _save(client.download_telemetry(file_id, form, start_ms, end_ms), out, as_json)


@app.command("attachments")
@in_loop
async def list_attachments(file_id: str, as_json: AsJson = False) -> None:
    """List the sidecars that came with a file."""
    async with AsyncClient() as client:
        attached = await client.list_file_attachments(file_id)
    print_page({"data": attached, "next_cursor": None}, _ATTACHMENT, as_json)


@app.command("attachment")
@in_loop
async def save_attachment(file_id: str, name: str, out: OutFile, as_json: AsJson = False) -> None:
    """Download a sidecar, by its name or its id."""
    async with AsyncClient() as client:
        await _save(client.download_attachment(file_id, name), out, as_json)


@app.command("attach")
@in_loop
async def attach(file_id: str, sidecar: Path, as_json: AsJson = False) -> None:
    """Add a sidecar, such as a GPX track, to a file."""
    async with AsyncClient() as client:
        attached = await client.put_file_attachment(
            file_id, filename_of(sidecar), read_sidecar(sidecar)
        )
    print_item(attached, _ATTACHMENT, as_json)


@app.command("stream")
@in_loop
async def get_stream(name: str, as_json: AsJson = False) -> None:
    """Show a stream's newest file, whether a live push is connected, and why one was refused."""
    async with AsyncClient() as client:
        print_item(await client.get_stream(name), _STREAM, as_json)


@app.command("verify")
@in_loop
async def verify_file(file_id: str, as_json: AsJson = False) -> None:
    """Have the server rehash a file, and print its SHA-256. Exits with 1 if it is damaged."""
    async with AsyncClient() as client:
        verified = await client.verify_file(file_id)
    if as_json:
        print_json(verified)
    else:
        print(verified["sha256"])


@app.command("delete")
@in_loop
async def delete_file(file_id: str, as_json: AsJson = False) -> None:
    """Remove a file's media, frames and outputs for good, and cancel its open runs."""
    async with AsyncClient() as client:
        print_item(await client.delete_file(file_id), _FILE, as_json)


@app.command("hold")
@in_loop
async def hold_file(
    file_id: str,
    reason: Annotated[str, typer.Option(help="Such as the number of a claim.")],
    as_json: AsJson = False,
) -> None:
    """Keep a file from being deleted, by hand or by retention."""
    async with AsyncClient() as client:
        print_item(await client.hold_file(file_id, reason), _FILE_IN_FULL, as_json)


@app.command("release")
@in_loop
async def release_file(file_id: str, as_json: AsJson = False) -> None:
    """End a file's hold. If it is past its retention, it is then deleted."""
    async with AsyncClient() as client:
        print_item(await client.release_file(file_id), _FILE_IN_FULL, as_json)


@app.command("seal")
@in_loop
async def seal_file(file_id: str, as_json: AsJson = False) -> None:
    """End an upload at what has arrived."""
    async with AsyncClient() as client:
        stored = await client.list_file_fragments(file_id, limit=1)
        print_item(await client.seal_file(file_id, stored["next_fragment"]), _FILE_IN_FULL, as_json)


@app.command("fragments")
@in_loop
async def list_fragments(file_id: str, as_json: AsJson = False) -> None:
    """List the acknowledged fragments."""
    async with AsyncClient() as client:
        print_page(await as_page(client.iterate_file_fragments(file_id)), _FRAGMENT, as_json)


@app.command("metadata")
@in_loop
async def get_metadata(
    file_id: str, namespace: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False
) -> None:
    """List the namespaces written on a file, or show the latest outputs in one."""
    async with AsyncClient() as client:
        if namespace is None:
            written = await client.list_file_pipeline_metadata(file_id)
            print_page({"data": written, "next_cursor": None}, _NAMESPACE, as_json)
        else:
            outputs = await as_page(client.iterate_file_pipeline_metadata(file_id, namespace))
            print_outputs(outputs["data"], as_json)


@app.command("index")
@in_loop
async def get_index(file_id: str, _: AsJson = False) -> None:
    """Print, as JSON, where each segment lies in its track."""
    async with AsyncClient() as client:
        print_json(await client.get_file_index(file_id))


@app.command("token")
@in_loop
async def create_token(
    file_id: str,
    path: Annotated[
        str,
        typer.Option(
            "--for",
            metavar="PATH",
            help="Such as hls/master.m3u8 or 'clip?end_ms=5000'. Default: all, the original too.",
        ),
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Print a token that reads this file's media for an hour."""
    async with AsyncClient() as client:
        token = await client.create_url_token(file_id, path)
    if as_json:
        print_json(token)
    else:
        print(token["token"])


@app.command("content")
@in_loop
async def save_content(file_id: str, out: OutFile, as_json: AsJson = False) -> None:
    """Download the bytes as they were uploaded."""
    async with AsyncClient() as client:
        await _save(client.download_content(file_id), out, as_json)


@app.command("track")
@in_loop
async def save_track(file_id: str, track_id: int, out: OutFile, as_json: AsJson = False) -> None:
    """Download one track as a fragmented MP4."""
    async with AsyncClient() as client:
        await _save(client.download_track(file_id, track_id), out, as_json)


@app.command("clip")
@in_loop
async def save_clip(
    file_id: str,
    out: OutFile,
    start_ms: int = 0,
    end_ms: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Download a span as an ordinary MP4."""
    async with AsyncClient() as client:
        await _save(client.download_clip(file_id, start_ms, end_ms), out, as_json)


async def _save(chunks: AsyncIterator[bytes], out: Path, as_json: bool) -> None:
    is_stdout = str(out) == "-"
    byte_count = await save_media(chunks, out)
    if as_json and not is_stdout:
        print_json({"path": str(out), "byte_size": byte_count})
    else:
        say(f"Saved {decimal(byte_count)} to {'standard output' if is_stdout else out}")
