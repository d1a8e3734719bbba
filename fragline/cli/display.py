"""The live display: bytes sent, the watermark, and each step's progress behind it."""

import asyncio
from contextlib import suppress
from typing import Self

from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from fragline.cli.output import (
    cause_of,
    clock,
    console,
    failed_windows_text,
    outage_text,
    printable,
    say,
)
from fragline.client.async_client import AsyncClient
from fragline.errors import FraglineError
from fragline.resources import PipelineRun, RunEvent, RunStep
from fragline.upload.link import UploadProgress

_REFRESH_S = 0.1
_STYLES = {"succeeded": "green", "failed": "red", "running": "cyan", "ready": "cyan"}


class ProgressDisplay:
    """Events are printed as lines. On a terminal, bars are kept below them."""

    def __init__(self) -> None:
        self._upload: UploadProgress | None = None
        self._is_uploading = False
        self._run: PipelineRun | None = None
        self._live = Live(
            console=console,
            get_renderable=self._bars,
            refresh_per_second=1 / _REFRESH_S,
            redirect_stdout=False,
        )

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show_upload(self, progress: UploadProgress) -> None:
        if progress.trouble and not (self._upload and self._upload.trouble):
            say(f"Trying again: {progress.trouble}", "yellow")
        self._upload, self._is_uploading = progress, True

    def show_seal(self) -> None:
        self._is_uploading = False
        if upload := self._upload:
            size, length = decimal(upload.acknowledged_bytes), clock(upload.watermark_ms)
            say(f"upload sealed: {size}, {length} long", "bold")

    async def follow(self, client: AsyncClient, run: PipelineRun) -> PipelineRun:
        """Show a run until it ends, and return it as it is then."""
        self._run, has_news = run, asyncio.Event()
        refresher = asyncio.create_task(self._refresh(client, run["id"], has_news))
        try:
            async for event in client.watch_pipeline_run(run["id"]):
                if line := _line_of(event):
                    say(line + self._upload_note(), "red" if event.get("error") else "")
                has_news.set()
        finally:
            refresher.cancel()
        self._run = await client.get_pipeline_run(run["id"])
        return self._run

    async def _refresh(self, client: AsyncClient, run_id: str, has_news: asyncio.Event) -> None:
        while console.is_terminal:
            await has_news.wait()
            has_news.clear()
            with suppress(FraglineError):  # the watch itself deals with a broken link
                self._run = await client.get_pipeline_run(run_id)
            await asyncio.sleep(_REFRESH_S)

    def _upload_note(self) -> str:
        if not self._upload or not self._is_uploading:
            return ""
        sent, total = self._upload.sent_bytes, self._upload.total_bytes
        return f"  (upload at {f'{min(sent * 100 // total, 99)}%' if total else decimal(sent)})"

    def _bars(self) -> Table:
        grid = Table.grid(padding=(0, 2))
        upload, steps = self._upload, self._run["steps"] if self._run else []
        end_ms = max([1, *(step["watermark_ms"] for step in steps)])
        if upload:
            share = upload.acknowledged_bytes / (
                upload.total_bytes or upload.acknowledged_bytes or 1
            )
            end_ms = max(end_ms, round(upload.watermark_ms / min(max(share, 0.001), 1)))
            of_total = f" of {decimal(upload.total_bytes)}" if upload.total_bytes else ""
            sent = _bar(upload.sent_bytes, upload.total_bytes, "blue")
            grid.add_row("upload", sent, decimal(upload.sent_bytes) + of_total)
            grid.add_row(
                "watermark", _bar(upload.watermark_ms, end_ms, "blue"), clock(upload.watermark_ms)
            )
        for step in steps:
            grid.add_row(*self._row_of(step, end_ms))
        return grid

    def _row_of(self, step: RunStep, end_ms: int) -> tuple[Text, ProgressBar, Text]:
        style = _STYLES.get(step["status"], "dim")
        state = Text(f"{clock(step['watermark_ms'])} {step['status']}", style)
        return Text(printable(step["step_key"])), _bar(step["watermark_ms"], end_ms, style), state


def _bar(done: int, total: int | None, style: str) -> ProgressBar:
    return ProgressBar(total, done, width=32, complete_style=style, finished_style=style)


def _line_of(event: RunEvent) -> str | None:
    kind, _, change = event["topic"].partition(".")
    if change == "waiting_external" and (outage := outage_text(event.get("outage"))):
        return f"{event['step_key']} waits for its endpoint, which is {outage}"
    if kind == "pipeline_run" or change in ("started", "progress", "waiting_external"):
        return None
    if change == "waiting_review":
        return f"{event['step_key']} waits for: fragline reviews approve {event['review_id']}"
    parts = [event["step_key"]]
    if window := event.get("window"):
        span = f"{clock(window['start_ms'])}-{clock(window['end_ms'])}"
        parts.append(f"window {window['index']} ({span})")
    parts.append("will be tried again" if change == "retrying" else event["status"])
    if not window and (count := event.get("failed_window_count")):
        parts.append(f"({failed_windows_text(count)})")
    error = event.get("error")
    return " ".join(parts) + (f": {cause_of(error)}" if error else "")
