"""`fragline upload`, and the upload with a live display that `fragline run` shares."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

import typer

from fragline.cli.common import AsJson, Realtime, Video, Watch, in_loop, source_of
from fragline.cli.display import Display
from fragline.cli.output import print_json, print_rows, say
from fragline.cli.runs import exit_for
from fragline.client.async_client import AsyncClient
from fragline.errors import FraglineError, ServerUnreachableError
from fragline.resources import File, PipelineRun

_RATE_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


@dataclass
class Transfer:
    """One upload, and the run that follows it."""

    client: AsyncClient
    start_run: Callable[[File], Awaitable[PipelineRun]] | None
    watch: bool
    announces_file: bool  # its id, which --resume needs after a power cut
    file: File | None = None
    run: PipelineRun | None = None
    is_sealed: bool = False
    _following: asyncio.Task[PipelineRun] | None = None

    async def perform(
        self,
        video: str,
        realtime: bool,
        file_id: str | None = None,
        filename: str | None = None,
        limit_bytes_per_s: int | None = None,
    ) -> None:
        with Display() as display:
            try:
                result = await self.client.upload_fragmented(
                    source_of(video),
                    filename=filename,
                    file_id=file_id,
                    on_created=lambda file: self._begin(file, display),
                    on_progress=display.show_upload,
                    realtime=realtime,
                    limit_bytes_per_s=limit_bytes_per_s,
                )
                self.file, self.is_sealed = result.file, True
                display.show_seal()
                if self._following:
                    self.run = await self._following
                    self.file = await self.client.get_file(result.file["id"])
            finally:
                if self._following:
                    self._following.cancel()
                    await asyncio.gather(self._following, return_exceptions=True)
        noted = [f"{each['message']} ({each['code']})" for each in result.file["warnings"]]
        for warning in result.warnings + noted:
            say(f"warning: {warning}", "yellow")

    async def _begin(self, file: File, display: Display) -> None:
        self.file = file
        if self.announces_file:
            say(f"uploading as file {file['id']}")
        if self.start_run:
            self.run = await self.start_run(file)
            if self.watch:
                self._following = asyncio.create_task(display.follow(self.client, self.run))


def _bytes_per_s(text: str) -> int:
    parts = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([kmg]?)", text.lower())
    rate = int(float(parts[1]) * _RATE_UNITS[parts[2]]) if parts else 0
    if rate < 1:
        raise typer.BadParameter("Give bytes a second, such as 50000, 200k or 1.5M.")
    return rate


@in_loop
async def upload(
    video: Video,
    pipeline: Annotated[
        str | None,
        typer.Option("--run", metavar="PIPELINE", help="Run this pipeline while it uploads."),
    ] = None,
    watch: Watch = False,
    resume: Annotated[
        str | None, typer.Option(metavar="FILE_ID", help="Go on with an upload that stopped.")
    ] = None,
    realtime: Realtime = False,
    limit_rate: Annotated[
        int | None,
        typer.Option(parser=_bytes_per_s, metavar="N", help="Bytes a second: 50000, 200k, 1.5M."),
    ] = None,
    filename: Annotated[str | None, typer.Option(help="Its name on the server.")] = None,
    external_id: Annotated[str | None, typer.Option(help="Your own name for the run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Upload a video as verified fragments, and run a pipeline on it meanwhile."""
    if pipeline is None and (watch or external_id):
        raise typer.BadParameter("--watch and --external-id need --run PIPELINE.")
    async with AsyncClient() as client:
        pipeline_id = None if pipeline is None else (await client.find_pipeline(pipeline))["id"]

        async def start_run(file: File) -> PipelineRun:
            assert pipeline_id
            key = f"upload:{file['id']}:{pipeline_id}"  # so that --resume finds the same run
            return await client.create_pipeline_run(
                pipeline_id, file["id"], external_id=external_id, idempotency_key=key
            )

        transfer = Transfer(client, start_run if pipeline_id else None, watch, announces_file=True)
        try:
            await transfer.perform(video, realtime, resume, filename, limit_rate)
        except (FraglineError, asyncio.CancelledError) as error:
            if transfer.file and not transfer.is_sealed:
                _say_what_is_left(transfer.file["id"], error)
            raise
    assert transfer.file
    if as_json:
        print_json({"file": transfer.file, "run": transfer.run})
    else:
        made = {"file": transfer.file, "run": transfer.run}
        print_rows((kind, each["id"], each["status"]) for kind, each in made.items() if each)
    if watch and transfer.run:
        exit_for(transfer.run)


def _say_what_is_left(file_id: str, error: BaseException) -> None:
    if isinstance(error, ServerUnreachableError | asyncio.CancelledError):
        say(f"To go on, run the same command with --resume {file_id}")
    else:
        say(f"What was sent is kept. To end the file there: fragline files seal {file_id}")
