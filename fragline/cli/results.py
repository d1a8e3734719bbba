"""Showing and saving what a run made."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import orjson

from fragline.cli.output import Columns, clock, print_json, print_table, writing
from fragline.client.async_client import AsyncClient
from fragline.resources import PipelineRun, RunStep, Window, WindowOutput


def span_of(window: Window | None) -> str:
    if window is None:
        return "whole file"
    return f"{window['index']}: {clock(window['start_ms'])}-{clock(window['end_ms'])}"


_OUTPUT: Columns[WindowOutput] = {
    "window": lambda each: span_of(each["window"]),
    "annotations": lambda each: len(each["output"]["annotations"]),
    "metadata": lambda each: orjson.dumps(each["output"]["metadata"]).decode(),
}


def print_outputs(outputs: Sequence[WindowOutput], as_json: bool) -> None:
    if as_json:
        print_json({"outputs": outputs, "next_cursor": None})
    else:
        print_table(outputs, _OUTPUT)


async def save_frames(client: AsyncClient, run: PipelineRun, step: RunStep, folder: Path) -> None:
    """Save a step's frames, each named by its time in milliseconds, padded to sort."""
    async for frame in client.iterate_pipeline_run_frames(run["id"], step["namespace"]):
        jpeg = await client.get_frame(run["file_id"], step["id"], frame["t_ms"])
        _save(folder / f"{frame['t_ms']:09}.jpg", jpeg)


async def save_media(chunks: AsyncIterator[bytes], out: Path) -> int:
    """Write media to a file, or to standard output for `-`, and return its size in bytes."""
    first = await anext(chunks, b"")  # a refusal must leave what is at `out` alone
    with (
        writing(out),
        nullcontext(sys.stdout.buffer) if str(out) == "-" else out.open("wb") as file,
    ):
        byte_count = file.write(first)
        async for chunk in chunks:
            byte_count += file.write(chunk)
        file.flush()
    return byte_count


def _save(path: Path, data: bytes) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
