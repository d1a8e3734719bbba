"""`fragline findings`."""

from datetime import datetime
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from fragline.cli.common import AsJson, Streams, in_loop, time_option
from fragline.cli.listing import Cursor, Everything, Limit, print_listing
from fragline.cli.output import Columns, clock
from fragline.cli.results import save_media
from fragline.client.async_client import AsyncClient
from fragline.resources import Finding

_FINDING: Columns[Finding] = {
    "at": lambda each: each["at"],
    "stream": lambda each: each["stream"],
    "camera": lambda each: each["camera"],
    "kind": lambda each: each["kind"],
    "label": lambda each: each["label"],
    "confidence": lambda each: each["confidence"] and round(each["confidence"], 2),
    "file": lambda each: each["file_id"],
    "in file": lambda each: clock(each["start_ms"]),
    "text": lambda each: each["text"] and each["text"][:60],
}


class _Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


@in_loop
async def findings(
    kind: Annotated[list[str] | None, typer.Option(help="Such as impact. It may repeat.")] = None,
    label: Annotated[str | None, typer.Option(help="The annotation's own label.")] = None,
    stream: Streams = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    from_: Annotated[datetime | None, time_option("Recorded from then on.", "--from")] = None,
    to: Annotated[datetime | None, time_option("Recorded before then.")] = None,
    min_confidence: Annotated[float | None, typer.Option(min=0, max=1)] = None,
    text: Annotated[str | None, typer.Option(metavar="WORDS", help="All must be there.")] = None,
    pipeline: Annotated[
        str | None, typer.Option("--pipeline", "--pipeline-id", help="Its id or name.")
    ] = None,
    version: Annotated[int | None, typer.Option(min=1, help="Of the pipeline.")] = None,
    form: Annotated[_Format | None, typer.Option("--format", help="Write all of them.")] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", readable=False, help="Where --format writes.")
    ] = None,
    limit: Limit = None,
    cursor: Cursor = None,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """Search what the steps found, across all files. The latest recorded come first."""
    if form and (as_json or limit):
        raise typer.BadParameter("--format writes every finding: leave out --json and --limit.")
    if out and not form:
        raise typer.BadParameter("--out needs --format csv or --format jsonl.")
    filters: dict[str, Any] = {"kind": kind, "label": label, "stream": stream, "camera": camera}
    filters |= {"from_": from_, "to": to, "min_confidence": min_confidence, "text": text}
    async with AsyncClient() as client:
        pipeline_id = pipeline and (await client.find_pipeline(pipeline))["id"]
        filters |= {"pipeline_id": pipeline_id, "version": version}
        if form:
            rows = client.download_findings(form.value, cursor=cursor, **filters)
            await save_media(rows, out or Path("-"))
        else:
            read = partial(client.list_findings, **filters)
            await print_listing(read, _FINDING, limit, cursor, everything, as_json)
