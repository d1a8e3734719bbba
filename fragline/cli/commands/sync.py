"""`fragline sync`."""

import asyncio
import hashlib
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from platformdirs import user_state_path
from pydantic import ByteSize, TypeAdapter, ValidationError

from fragline.cards.names import layout_of
from fragline.cards.zones import zone_of
from fragline.cli.commands.dry_run import show_card
from fragline.cli.common import (
    AsJson,
    Camera,
    IdleSeconds,
    Labels,
    LimitRate,
    Stream,
    Timezone,
    in_loop,
    labels_of,
)
from fragline.cli.output import print_json, printable, say
from fragline.client.async_client import AsyncClient
from fragline.client.transport import GIVE_UP_AFTER_S
from fragline.errors import FraglineError, PipelineApiError, ServerUnreachableError
from fragline.sync.agent import Agent
from fragline.sync.budget import Budget, OverBudgetError
from fragline.sync.card import Card
from fragline.sync.folder import Folder
from fragline.sync.ledger import Ledger
from fragline.sync.sender import Sender, SyncEvent
from fragline.sync.syncer import Syncer
from fragline.upload.card import machine_zone
from fragline.upload.link import Uplink, UploadProgress
from fragline.upload.transfer import Facts

_OFFLINE_PAUSE_S = 5.0


class _Send(StrEnum):
    all = "all"
    events = "events"
    none = "none"


def _byte_count(text: str) -> int:
    try:
        count = int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        count = 0
    if not 1000 <= count <= 1 << 48:
        raise typer.BadParameter("Give a size such as 2GB, 500MB or 1.5GiB.")
    return count


class _Log:
    def __init__(self, as_json: bool) -> None:
        self.has_failed = False
        self._as_json = as_json
        self._is_in_trouble = False

    def tell(self, event: SyncEvent) -> None:
        self.has_failed |= event.what in ("failed", "not_run", "skipped")
        self._is_in_trouble = False
        if self._as_json:
            fields = {"event": event.what, "path": printable(event.path), "file_id": event.file_id}
            print_json(fields | {"message": event.message}, on_one_line=True)
        else:
            about = f" (file {event.file_id})" if event.file_id else ""
            what = event.what if event.what == "not_run" else event.what.replace("_", " ")
            line = f"{what} {event.path}{about}" + f": {event.message}" * bool(event.message)
            say(line, "red" if event.what == "failed" else "")

    def report_trouble(self, trouble: str | None) -> None:
        if trouble and not self._is_in_trouble:
            say(f"Trying again: {trouble}", "yellow")
        self._is_in_trouble = bool(trouble)

    def show_progress(self, progress: UploadProgress) -> None:
        self.report_trouble(progress.trouble)


@in_loop
async def sync(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A card, or a depot's folder.")],
    pipeline: Annotated[
        str | None,
        typer.Option("--run", "--pipeline", metavar="PIPELINE", help="Run this on each recording."),
    ] = None,
    stream: Stream = None,
    camera: Camera = None,
    labels: Labels = None,
    timezone: Timezone = None,
    pattern: Annotated[
        str | None,
        typer.Option(
            help="How the card names its files: '{kind}/{time:%Y%m%d_%H%M%S}_{camera}.MP4'."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how each file is read, and send nothing.")
    ] = False,
    once: Annotated[
        bool, typer.Option("--once", help="Stop when all that is there has been sent.")
    ] = False,
    delete: Annotated[
        bool, typer.Option("--delete", help="Delete a recording once the server has every byte.")
    ] = False,
    send: Annotated[
        _Send, typer.Option(help="What goes unasked. Clips fetch the rest from the card.")
    ] = _Send.all,
    budget: Annotated[
        int | None,
        typer.Option(
            parser=_byte_count, metavar="SIZE", help="A month's bytes on the link: 2GB, 500MB."
        ),
    ] = None,
    limit_rate: LimitRate = None,
    idle_s: IdleSeconds = None,
    state: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What has been sent is noted here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Upload each recording in a folder once, what matters first, and answer requests for clips."""
    root, log = _checked(folder), _Log(as_json)
    zone = zone_of(timezone := machine_zone() if timezone is None else timezone)
    if send is not _Send.all and stream is None:
        raise typer.BadParameter(
            "What stays on the card is asked for by its stream. Give --stream too.",
            param_hint="--send",
        )
    told = Facts(stream, labels_of(labels), camera=camera, timezone=timezone)
    card = Card(root, told, None if pattern is None else layout_of(pattern))
    if dry_run:
        show_card(Folder(card, idle_s), as_json)
        return
    async with AsyncClient() as client:
        link = Uplink(
            client.transport, log.show_progress, limit_rate, GIVE_UP_AFTER_S if once else math.inf
        )
        with (
            closing(Ledger(state or _default_state(client.transport.host, root))) as ledger,
            closing(Budget(ledger, budget, zone)) as meter,
        ):
            client.transport.meter = meter
            sender = Sender(client, link, ledger, card, pipeline, log.tell)
            syncer = Syncer(Folder(card, idle_s), sender, delete, once, send.value, meter)
            await _keep_syncing(
                syncer, (syncer if stream is None else Agent(syncer, meter)).run, log
            )
    if log.has_failed:
        raise typer.Exit(1)


async def _keep_syncing(syncer: Syncer, run: Callable[[], Awaitable[None]], log: _Log) -> None:
    sender = syncer.sender
    while True:
        try:
            # At first a wrong name is a slip to point out. Later it must not hold footage back.
            if sender.pipeline is not None and sender.ledger.is_new():
                with suppress(OverBudgetError):
                    await sender.link.with_retries(
                        partial(sender.client.find_pipeline, sender.pipeline)
                    )
            return await run()
        except (ServerUnreachableError, PipelineApiError) as trouble:
            # A truck starts with no link, or behind a Wi-Fi's sign-in page.
            is_refusal = isinstance(trouble, PipelineApiError) and "http_" not in trouble.code
            if syncer.is_once or is_refusal:
                raise
            log.report_trouble(str(trouble))
            await asyncio.sleep(_OFFLINE_PAUSE_S)


def _checked(folder: Path) -> Path:
    try:
        os.scandir(folder).close()
    except OSError as error:
        raise FraglineError(f"Cannot read {folder}: {error.strerror}.") from error
    return folder.resolve()


def _default_state(host: str, root: Path) -> Path:
    name = hashlib.sha256(host.encode() + b" " + os.fsencode(root)).hexdigest()[:16]
    return user_state_path("fragline") / f"sync-{name}.db"
