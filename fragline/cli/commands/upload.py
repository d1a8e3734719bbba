"""`fragline upload`, and the upload with a live display that `fragline run` shares."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import zip_longest
from typing import Annotated, Any, TypedDict

import typer

from fragline.cli.commands.runs import exit_for
from fragline.cli.common import (
    AsJson,
    Camera,
    IdleSeconds,
    Labels,
    LimitRate,
    Realtime,
    Stream,
    Timezone,
    Video,
    Watch,
    in_loop,
    labels_of,
    source_of,
    time_option,
)
from fragline.cli.display import ProgressDisplay
from fragline.cli.output import print_json, print_rows, say
from fragline.client.async_client import AsyncClient
from fragline.client.transport import GIVE_UP_AFTER_S
from fragline.errors import FraglineError, ServerUnreachableError
from fragline.resources import File, PipelineRun
from fragline.upload.link import Uplink
from fragline.upload.transfer import is_open, runs_of_other_cameras, start_run_once


class CameraFile(TypedDict):
    """One of the files that a recording became."""

    file: File
    run: PipelineRun | None


@dataclass
class Transfer:
    """One upload, and the run that follows it."""

    client: AsyncClient
    start_run: Callable[[File], Awaitable[PipelineRun]] | None
    watch: bool
    announces_file: bool  # its id, which --resume needs after a power cut
    file: File | None = None
    run: PipelineRun | None = None
    siblings: list[CameraFile] = field(default_factory=list)
    is_sealed: bool = False
    _following: asyncio.Task[PipelineRun] | None = None

    async def perform(self, video: str, **options: Any) -> None:
        with ProgressDisplay() as display:
            try:
                result = await self.client.upload_fragmented(
                    source_of(video),
                    on_created=lambda file: self._begin(file, display),
                    on_progress=display.show_upload,
                    **options,
                )
                self.file, self.is_sealed = result.file, True
                display.show_seal()
                if self._following:
                    self.run = await self._following
                    self.file = await self.client.get_file(result.file["id"])
                if result.file["sibling_file_ids"]:
                    await self._add_siblings(result.file["sibling_file_ids"], display)
            finally:
                if self._following:
                    self._following.cancel()
                    await asyncio.gather(self._following, return_exceptions=True)
        for left_out in result.warnings:
            say(f"warning: {left_out}", "yellow")
        for warning in result.file["warnings"]:
            say(f"warning: {warning['message']} ({warning['code']})", "yellow")

    @property
    def cameras(self) -> list[CameraFile]:
        return [{"file": self.file, "run": self.run}, *self.siblings] if self.file else []

    async def _add_siblings(self, file_ids: list[str], display: ProgressDisplay) -> None:
        runs = await runs_of_other_cameras(self.client, self.run) if self.run else []
        for file_id, started in zip_longest(file_ids, runs):
            run = await display.follow(self.client, started) if self.watch and started else started
            self.siblings.append({"file": await self.client.get_file(file_id), "run": run})

    async def _begin(self, file: File, display: ProgressDisplay) -> None:
        self.file = file
        if self.announces_file:
            say(f"uploading as file {file['id']}")
        if self.start_run:
            self.run = await self.start_run(file)
            if self.watch:
                self._following = asyncio.create_task(display.follow(self.client, self.run))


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
    limit_rate: LimitRate = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="The file is still being written: send it as it grows.")
    ] = False,
    idle_s: IdleSeconds = None,
    original: Annotated[
        bool, typer.Option("--original", help="Send the file as it is, which is always done.")
    ] = False,
    give_up_after_s: Annotated[
        float, typer.Option(min=0, help="How long a request may keep failing. inf never gives up.")
    ] = GIVE_UP_AFTER_S,
    stream: Stream = None,
    camera: Camera = None,
    timezone: Timezone = None,
    labels: Labels = None,
    recorded_at: Annotated[
        datetime | None, time_option("When it starts. Default: what the file shows.")
    ] = None,
    filename: Annotated[str | None, typer.Option(help="Its name on the server.")] = None,
    external_id: Annotated[str | None, typer.Option(help="Your own name for the run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Upload a recording over any link, and run a pipeline on it meanwhile."""
    if pipeline is None and (watch or external_id):
        raise typer.BadParameter("--watch and --external-id need --run PIPELINE.")
    facts = {"stream": stream, "labels": labels_of(labels), "recorded_at": recorded_at}
    async with AsyncClient() as client:
        link = Uplink(client.transport, None, None, give_up_after_s)
        found = (
            None
            if pipeline is None
            else await link.with_retries(lambda: client.find_pipeline(pipeline))
        )

        async def start_run(file: File) -> PipelineRun:
            assert found
            return await link.with_retries(
                lambda: start_run_once(client, found["id"], file["id"], external_id)
            )

        transfer = Transfer(client, start_run if found else None, watch, announces_file=True)
        try:
            await transfer.perform(
                video,
                filename=filename,
                file_id=resume,
                realtime=realtime,
                limit_bytes_per_s=limit_rate,
                give_up_after_s=give_up_after_s,
                original=original,
                follow=follow,
                follow_idle_s=idle_s,
                camera=camera,
                timezone=timezone,
                **facts,
            )
        except (FraglineError, asyncio.CancelledError) as error:
            if transfer.file and not transfer.is_sealed:
                await _say_what_is_left(client, transfer.file["id"], error)
            raise
    if as_json:
        print_json({"file": transfer.file, "run": transfer.run, "siblings": transfer.siblings})
    else:
        made = ((("file", each["file"]), ("run", each["run"])) for each in transfer.cameras)
        print_rows((kind, it["id"], it["status"]) for pair in made for kind, it in pair if it)
    for each in transfer.cameras:
        if watch and each["run"]:
            exit_for(each["run"])


async def _say_what_is_left(client: AsyncClient, file_id: str, error: BaseException) -> None:
    if isinstance(error, ServerUnreachableError | asyncio.CancelledError):
        say(f"To go on, run the same command with --resume {file_id}")
        return
    with suppress(FraglineError):
        if is_open(await client.get_file(file_id)):
            say(f"What was sent is kept. To end the file there: fragline files seal {file_id}")
