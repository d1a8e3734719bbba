"""`fragline runs`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fragline.cli.common import AsJson, PipelineName, Watch, group, in_loop
from fragline.cli.display import ProgressDisplay
from fragline.cli.listing import Pages, listing
from fragline.cli.output import (
    Columns,
    as_page,
    cause_of,
    clock,
    failed_windows_text,
    outage_text,
    print_item,
    print_json,
    print_page,
    print_rows,
    print_table,
    say,
)
from fragline.cli.results import print_outputs, save_frames, span_of
from fragline.client.async_client import AsyncClient
from fragline.resources import Failure, Frame, PipelineRun, RunStep, WindowState

app = group("Start, follow and read runs.")


def _told(error: Failure | None) -> str | None:
    return f"{cause_of(error)} ({error['code']})" if error else None


def _trouble_of(step: RunStep) -> str | None:
    if outage := step["outage"]:
        is_of_endpoint = step["status"] == "waiting_external"
        its_endpoint = f"It waits for its endpoint, which is {outage_text(outage)}"
        return its_endpoint if is_of_endpoint else f"It waits. {outage['message']}"
    if step["error"] and step["completed_at"] is None:
        return f"{_told(step['error'])} The run fails when the file ends."
    return _told(step["error"])


_RUN: Columns[PipelineRun] = {
    "id": lambda each: each["id"],
    "status": lambda each: each["status"],
    "file": lambda each: each["file_id"] + " (deleted)" * each["file_deleted"],
    "external id": lambda each: each["external_id"],
    "created": lambda each: each["created_at"],
}
_STEP: Columns[RunStep] = {
    "step": lambda each: each["step_key"],
    "type": lambda each: each["type"],
    "status": lambda each: each["status"],
    "attempt": lambda each: each["attempt"],
    "watermark": lambda each: clock(each["watermark_ms"]),
    "failed windows": lambda each: each["failed_window_count"] or None,
    "error": _trouble_of,
}
_WINDOW: Columns[WindowState] = {
    "window": lambda each: span_of(each["window"]),
    "status": lambda each: each["status"],
    "attempt": lambda each: each["attempt"],
    "error": lambda each: _told(each["error"]),
}
_FRAME: Columns[Frame] = {
    "t_ms": lambda each: each["t_ms"],
    "pts_ms": lambda each: each["pts_ms"],
    "url": lambda each: each["url"],
}


def _warn_of_failed_windows(run: PipelineRun) -> None:
    count = sum(step["failed_window_count"] for step in run["steps"])
    if count and run["status"] in ("succeeded", "filtered"):
        advice = f"To redo them: fragline runs retry {run['id']}"
        say(f"warning: {failed_windows_text(count)}. {advice}", "yellow")


def _say_traceback(run: PipelineRun) -> None:
    for line in run["error"]["message"].splitlines()[1:] if run["error"] else ():
        say(f"| {line}", "dim")  # the bar keeps it from passing for a line of ours


def exit_for(run: PipelineRun) -> None:
    """Say what went wrong in a run that has ended, and exit with 1 if it did not get through."""
    _warn_of_failed_windows(run)
    if run["status"] in ("failed", "cancelled"):
        cause = _told(run["error"])
        _say_traceback(run)
        say(f"error: The run failed: {cause}" if cause else "error: The run was cancelled.", "red")
        raise typer.Exit(1)


async def _show(client: AsyncClient, run: PipelineRun, watch: bool, as_json: bool) -> None:
    if watch:
        with ProgressDisplay() as display:
            run = await display.follow(client, run)
    details: Columns[PipelineRun] = {
        "pipeline": lambda each: f"{each['pipeline_id']} version {each['pipeline_version']}",
        "error": lambda each: _told(each["error"]),
    }
    print_item(run, {**_RUN, **details}, as_json)
    if not as_json:
        print()
        print_table(run["steps"], _STEP)
    if watch:
        exit_for(run)
    else:
        _warn_of_failed_windows(run)
        if not as_json:
            _say_traceback(run)


@app.command("create")
@in_loop
async def create_run(
    pipeline: PipelineName,
    file_id: str,
    version: Annotated[int | None, typer.Option(min=1, help="Default: the promoted one.")] = None,
    external_id: Annotated[str | None, typer.Option(help="Your own name for the run.")] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(help="With the same key again, no second run is made.")
    ] = None,
    watch: Watch = False,
    as_json: AsJson = False,
) -> None:
    """Run a pipeline on a file, which may still be uploading."""
    async with AsyncClient() as client:
        run = await client.create_pipeline_run(
            (await client.find_pipeline(pipeline))["id"],
            file_id,
            version=version,
            external_id=external_id,
            idempotency_key=idempotency_key,
        )
        await _show(client, run, watch, as_json)


@app.command("list")
@listing(_RUN)
async def list_runs(
    client: AsyncClient,
    status: str | None = None,
    pipeline: Annotated[str | None, typer.Option("--pipeline", "--pipeline-id")] = None,
    file_id: Annotated[str | None, typer.Option("--file", "--file-id")] = None,
    batch_id: Annotated[str | None, typer.Option("--batch", "--batch-id")] = None,
    external_id: str | None = None,
) -> Pages[PipelineRun]:
    """List runs, newest first."""
    return partial(
        client.list_pipeline_runs,
        status=status,
        pipeline_id=pipeline and (await client.find_pipeline(pipeline))["id"],
        file_id=file_id,
        batch_id=batch_id,
        external_id=external_id,
    )


@app.command("get")
@in_loop
async def get_run(run_id: str, watch: Watch = False, as_json: AsJson = False) -> None:
    """Show a run and its steps."""
    async with AsyncClient() as client:
        await _show(client, await client.get_pipeline_run(run_id), watch, as_json)


@app.command("watch")
def watch_run(run_id: str, as_json: AsJson = False) -> None:
    """Follow a run to its end, and exit with 1 if it fails or is cancelled."""
    get_run(run_id, watch=True, as_json=as_json)


@app.command("cancel")
@in_loop
async def cancel_run(run_id: str, as_json: AsJson = False) -> None:
    """Stop a run. What has succeeded is kept."""
    async with AsyncClient() as client:
        await _show(client, await client.cancel_pipeline_run(run_id), False, as_json)


@app.command("retry")
@in_loop
async def retry_run(run_id: str, watch: Watch = False, as_json: AsJson = False) -> None:
    """Go on with a failed or cancelled run, or redo a run's failed windows."""
    async with AsyncClient() as client:
        await _show(client, await client.retry_pipeline_run(run_id), watch, as_json)


@app.command("events")
@in_loop
async def follow_events(
    run_id: str,
    after: Annotated[int, typer.Option(min=0, help="The last sequence number seen.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Print a run's events, one a line, until it ends."""
    async with AsyncClient() as client:
        async for event in client.watch_pipeline_run(run_id, after=after):
            if as_json:
                print_json(event, on_one_line=True)
            else:
                fields = (event["sequence"], event["at"], event["topic"], event.get("step_key"))
                print_rows([fields])


@app.command("outputs")
@in_loop
async def get_outputs(run_id: str, namespace: str, as_json: AsJson = False) -> None:
    """Show the outputs in a namespace so far. --json includes annotations."""
    async with AsyncClient() as client:
        outputs = await as_page(client.iterate_pipeline_run_outputs(run_id, namespace))
    print_outputs(outputs["data"], as_json)


@app.command("windows")
@in_loop
async def list_windows(run_id: str, step_key: str, as_json: AsJson = False) -> None:
    """Show the state of each of a step's windows."""
    async with AsyncClient() as client:
        page = await as_page(client.iterate_pipeline_run_windows(run_id, step_key))
    print_page(page, _WINDOW, as_json)


@app.command("frames")
@in_loop
async def list_frames(
    run_id: str,
    namespace: str,
    out: Annotated[Path | None, typer.Option(help="A folder to save the JPEGs in.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the frames in a namespace so far, with URLs that work for an hour."""
    async with AsyncClient() as client:
        page = await as_page(client.iterate_pipeline_run_frames(run_id, namespace))
        if out:
            run = await client.get_pipeline_run(run_id)
            step = next(each for each in run["steps"] if each["namespace"] == namespace)
            await save_frames(client, run, step, out)
    print_page(page, _FRAME, as_json)
