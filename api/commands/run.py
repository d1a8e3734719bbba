"""`fragline run`: the whole engine in this process, for one video."""

import asyncio
import logging
import signal
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from api.commands.common import StepFiles
from api.commands.presets import PRESET_STEPS, Preset, with_functions
from api.commands.summary import summary
from fragline.cli.commands.runs import exit_for
from fragline.cli.commands.upload import CameraFile, Transfer
from fragline.cli.common import AsJson, DefinitionFile, Realtime, Video, in_loop
from fragline.cli.output import json_bytes, print_json, print_rows, printable, say, writing
from fragline.cli.results import save_frames, save_media
from fragline.client.async_client import AsyncClient
from fragline.definitions.file import read_definition
from fragline.errors import FraglineError, MediaError
from fragline.resources import File, PipelineRun, WindowOutput

if TYPE_CHECKING:
    from stepruntime.process.protocol import CodeSource


@in_loop
async def run(
    video: Video,
    definition: Annotated[Path | None, DefinitionFile] = None,
    preset: Annotated[
        Preset | None,
        typer.Option(help="frames (the default), or redact: hide faces, text and numbers."),
    ] = None,
    step_files: StepFiles = None,
    realtime: Realtime = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For the results. Default: a new VIDEO-fragline."),
    ] = None,
    private: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep a redaction's transcripts and frames, in here."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline on a video, with no server. The default one takes frames and finds cuts."""
    if definition and preset:
        raise typer.BadParameter("Give --definition or --preset, not both.")
    given = read_definition(definition) if definition else None
    steps, sources = await _pipeline_of(given, preset, step_files or [])
    if any(step["type"] in ("endpoint", "review") for step in steps["steps"].values()):
        raise FraglineError("Endpoint and review steps need a server: use 'fragline upload --run'.")
    is_redaction = any(step["type"] == "redact_render" for step in steps["steps"].values())
    if private and not is_redaction:
        raise typer.BadParameter("--private needs a pipeline that redacts.")
    if private and out and private.resolve().is_relative_to(out.resolve()):
        raise typer.BadParameter("--private must be outside --out, which is for sharing.")
    private = private and _make_folder(private, "")
    async with _own_engine(sources) as client:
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
        saved = []
        for number, camera in enumerate(transfer.cameras):
            # The first camera's results are where those of any other video are.
            name = f"camera-{camera['file']['camera']}" if number else ""
            folders = (
                _make_folder(folder / name, ""),
                private and _make_folder(private / name, ""),
            )
            saved.append(await _save(client, camera, is_redaction, *folders))
    first, *others = saved
    if as_json:
        print_json(first | {"siblings": others})
    for each in () if as_json else saved:
        outputs = each["outputs"]
        print_rows(
            (step["step_key"], step["status"], summary(step, outputs[step["namespace"]]))
            for step in each["run"]["steps"]
        )
    for each in saved:
        say(f"Results are in {each['folder']}", "bold")
        for path in each["renders"]:
            say(f"Detectors miss things. Before you share it, watch {path}", "bold")
    for each in saved:
        exit_for(each["run"])


async def _pipeline_of(
    given: dict[str, Any] | None, preset: Preset | None, step_files: list[Path]
) -> tuple[dict[str, Any], dict[str, "CodeSource"]]:
    """Return the definition to run, and where its functions are."""
    from stepruntime.worker.functions import find_functions
    from store.runs.functions import unknown_text

    asked = given["steps"] if given else {}
    named = {key: it["with"]["function"] for key, it in asked.items() if it["type"] == "python"}
    sources = await find_functions(step_files) if step_files or named else {}
    for key, function in named.items():
        if function not in sources:
            raise FraglineError(f"{unknown_text(key, function, sources)} Give its file as --steps.")
    built_in = PRESET_STEPS[preset or Preset.FRAMES] if preset or not step_files else {}
    in_files = [name for name, source in sources.items() if source.entry_name is None]
    return given or {"steps": with_functions(built_in, in_files)}, sources


async def _save(
    client: AsyncClient, camera: CameraFile, is_redaction: bool, folder: Path, private: Path | None
) -> dict[str, Any]:
    """Write one camera's results, and return them with where they are."""
    file, run = camera["file"], camera["run"]
    assert run
    outputs = await _collect(client, run, private if is_redaction else folder)
    renders = await _save_renders(client, run, folder, file["filename"])
    results = {"run": run, "file": file, "outputs": outputs}
    _save_results(folder, _without_private(results) if is_redaction else results)
    if private:
        _save_results(private, results)
    return results | {"folder": printable(folder), "renders": [*map(printable, renders)]}


@asynccontextmanager
async def _own_engine(sources: dict[str, "CodeSource"]) -> AsyncIterator[AsyncClient]:
    """Run an engine on a temporary store, whatever a server on this machine is set to use."""
    from api.server import engine
    from api.server.backends import make_store
    from api.server.logs import start_logging
    from api.server.settings import ALL_ROLES, embedded_settings
    from stepruntime.worker.functions import Offer
    from store.access.keys import DEFAULT_ORG, create_key

    start_logging(logging.WARNING, "bare")
    # As Ctrl-C, so that the copy of the video is removed.
    asyncio.get_running_loop().add_signal_handler(
        signal.SIGTERM, signal.raise_signal, signal.SIGINT
    )
    with tempfile.TemporaryDirectory(prefix="fragline-") as data:
        settings = embedded_settings(Path(data))
        async with make_store(settings).opened() as store:
            services = engine.make_services(store, settings, ALL_ROLES, Offer(sources))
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
    stem = _stem_of(filename)
    for number in count(1):
        folder = Path(f"{stem}-fragline" + (f"-{number}" if number > 1 else "")).absolute()
        with writing(folder), suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _save_results(folder: Path, results: dict[str, Any]) -> None:
    with writing(folder):
        (folder / "results.json").write_bytes(json_bytes(results))


def _without_private(results: dict[str, Any]) -> dict[str, Any]:
    """Return the results without what a redacted copy leaves out: words, and the time of day."""
    shared = deepcopy(results)
    shared["file"] |= {"clock": []} | dict.fromkeys(("recorded_at", "clock_source", "timezone"))
    for window in chain.from_iterable(shared["outputs"].values()):
        for annotation in window["output"]["annotations"]:
            annotation.pop("text", None)
    return shared


async def _collect(
    client: AsyncClient, run: PipelineRun, frames_folder: Path | None
) -> dict[str, list[WindowOutput]]:
    outputs = {}
    for step in run["steps"]:
        namespace = step["namespace"]
        written = client.iterate_pipeline_run_outputs(run["id"], namespace)
        outputs[namespace] = [each async for each in written]
        if step["type"] == "sample_frames" and frames_folder:
            await save_frames(client, run, step, frames_folder / namespace)
    return outputs


async def _save_renders(
    client: AsyncClient, run: PipelineRun, folder: Path, filename: str
) -> list[Path]:
    # Each is named after the video and its step. One that `publish` made had nothing to hide.
    saved = []
    async for file in client.iterate_files(source_file_id=run["file_id"], status="ready"):
        assert file["source"]
        (step,) = (each for each in run["steps"] if each["step_key"] == file["source"]["step_key"])
        name = step["namespace"] if step["type"] == "redact_render" else "redacted"
        saved.append(folder / f"{_stem_of(filename)}-{name}.mp4")
        await save_media(client.download_content(file["id"]), saved[-1])
    return saved


def _stem_of(filename: str) -> str:
    return Path(filename).stem[:60]
