"""`fragline run`: the whole engine in this process, for one video."""

import asyncio
import logging
import signal
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from api.commands.common import start_logging
from fragline.cli.common import AsJson, DefinitionFile, Realtime, Video, in_loop
from fragline.cli.output import clock, json_bytes, print_json, print_rows, printable, say, writing
from fragline.cli.results import save_frames
from fragline.cli.runs import exit_for
from fragline.cli.upload import Transfer
from fragline.client.async_client import AsyncClient
from fragline.definitions.file import read_definition
from fragline.errors import FraglineError, MediaError
from fragline.resources import File, PipelineRun, RunStep, WindowOutput

_WINDOWS = {"mode": "segment", "window_ms": 2000}
DEFAULT_DEFINITION: dict[str, Any] = {
    "steps": {
        "probe": {"type": "probe"},
        "frames": {"type": "sample_frames", "granularity": _WINDOWS},
        "scenes": {"type": "detect_scenes", "granularity": _WINDOWS},
    }
}
_MOST_CUTS_SHOWN = 8


@in_loop
async def run(
    video: Video,
    definition: Annotated[Path | None, DefinitionFile] = None,
    realtime: Realtime = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For frames and outputs. Default: a new VIDEO-fragline."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline on a video, with no server. The default one takes frames and finds cuts."""
    steps = read_definition(definition) if definition else DEFAULT_DEFINITION
    if any(step["type"] in ("endpoint", "review") for step in steps["steps"].values()):
        raise FraglineError("Endpoint and review steps need a server: use 'fragline upload --run'.")
    start_logging(logging.WARNING)
    async with _own_engine() as client:
        pipeline = await client.create_pipeline("run", steps)
        folder = Path()

        async def start_run(file: File) -> PipelineRun:
            nonlocal folder
            folder = _make_folder(out, file["filename"])
            return await client.create_pipeline_run(pipeline["id"], file["id"])

        transfer = Transfer(client, start_run, watch=True, announces_file=False)
        try:
            await transfer.perform(video, realtime=realtime)
        except MediaError:
            if transfer.run and not out:
                await asyncio.to_thread(folder.rmdir)
            raise
        assert transfer.run
        outputs = await _collect(client, transfer.run, folder)
    results = {"run": transfer.run, "file": transfer.file, "outputs": outputs}
    with writing(folder):
        (folder / "results.json").write_bytes(json_bytes(results))
    if as_json:
        print_json(results | {"folder": printable(folder)})
    else:
        print_rows(
            (step["step_key"], step["status"], _summary(step, outputs[step["namespace"]]))
            for step in transfer.run["steps"]
        )
    say(f"Frames and outputs are in {folder}", "bold")
    exit_for(transfer.run)


@asynccontextmanager
async def _own_engine() -> AsyncIterator[AsyncClient]:
    """On a temporary store, whatever a server on this machine is set to use."""
    from api import engine
    from api.backends import make_store
    from api.settings import ALL_ROLES, embedded_settings
    from store.keys import DEFAULT_ORG, create_key

    # As Ctrl-C, so that the copy of the video is removed.
    asyncio.get_running_loop().add_signal_handler(
        signal.SIGTERM, signal.raise_signal, signal.SIGINT
    )
    with tempfile.TemporaryDirectory(prefix="fragline-") as data:
        settings = embedded_settings(Path(data))
        async with make_store(settings).opened() as store:
            services = engine.make_services(store, settings, ALL_ROLES)
            _, key = await store.database.write(create_key, DEFAULT_ORG, "run")
            async with (
                engine.running_roles(services),
                engine.listening(services, "127.0.0.1", 0) as url,
                AsyncClient(key, url) as client,
            ):
                yield client


def _make_folder(out: Path | None, filename: str) -> Path:
    if out:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
        return out.absolute()
    stem = Path(filename).stem[:60]
    for number in count(1):
        folder = Path(f"{stem}-fragline" + (f"-{number}" if number > 1 else "")).absolute()
        with writing(folder), suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


async def _collect(
    client: AsyncClient, run: PipelineRun, folder: Path
) -> dict[str, list[WindowOutput]]:
    outputs = {}
    for step in run["steps"]:
        namespace = step["namespace"]
        written = client.iterate_pipeline_run_outputs(run["id"], namespace)
        outputs[namespace] = [each async for each in written]
        if step["type"] == "sample_frames":
            await save_frames(client, run, step, folder / namespace)
    return outputs


def _summary(step: RunStep, outputs: Sequence[WindowOutput]) -> str:
    metadata: list[dict[str, Any]] = [each["output"]["metadata"] for each in outputs]
    if step["type"] == "probe" and metadata:
        size = f"{metadata[0]['width']}x{metadata[0]['height']}, " * metadata[0]["has_video"]
        codecs = " + ".join(track["codec"] for track in metadata[0]["tracks"])
        return f"{clock(metadata[0]['duration_ms'])}, {size}{codecs}"
    if step["type"] == "sample_frames":
        return _counted(sum(each["frame_count"] for each in metadata), "frame")
    if step["type"] == "detect_scenes":
        times = [
            clock(cut["start_ms"]) for each in outputs for cut in each["output"]["annotations"]
        ]
        shown = ", ".join(times[:_MOST_CUTS_SHOWN] + ["..."] * (len(times) > _MOST_CUTS_SHOWN))
        return _counted(len(times), "cut") + (f": {shown}" if times else "")
    return ""


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
