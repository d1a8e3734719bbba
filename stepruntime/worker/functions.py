"""A worker's side of python steps: which functions it has, their jobs, and what they returned."""

import asyncio
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from fragline.errors import Refusal
from stepruntime.errors import StepError
from stepruntime.process.pool import DecoderPool
from stepruntime.process.protocol import (
    AUDIO_LEAD_MS,
    CodeSource,
    FunctionJob,
    Returned,
    SurveyJob,
)
from stepruntime.worker import step_request
from stepruntime.worker.file_jobs import track_job
from store.database import Database
from store.database.schema import FileRow
from store.errors import SetupError
from store.runs import endpoint_outputs, functions
from store.runs.tasks import DECODERS_QUEUE, Report, Task
from store.store import Store

ENTRY_POINT_GROUP = "fragline.steps"


class Offer(NamedTuple):
    """The functions that a worker has, and whether it takes nothing else."""

    sources: Mapping[str, CodeSource] = {}  # by name
    is_exclusive: bool = False

    @property
    def queues(self) -> list[str]:
        return [*[DECODERS_QUEUE] * (not self.is_exclusive), *map(functions.queue_of, self.sources)]


async def find_functions(paths: Iterable[Path]) -> dict[str, CodeSource]:
    """Return the functions in these files and in all entry points, or raise `SetupError`.

    A process of its own imports them, so that the server never loads a model's libraries.
    """
    files = [CodeSource(str(path.expanduser().resolve())) for path in paths]
    installed = [CodeSource(it.value, it.name) for it in entry_points(group=ENTRY_POINT_GROUP)]
    pool, found = DecoderPool(), dict[str, CodeSource]()
    try:
        for source in dict.fromkeys(files + installed):
            for name in await _names_in(pool, source):
                if found.setdefault(name, source) != source:
                    both = f"{found[name].location} and {source.location}"
                    raise SetupError(f"Two steps are named {name!r}: in {both}.")
    finally:
        await pool.close()
    return found


async def _names_in(pool: DecoderPool, source: CodeSource) -> list[str]:
    try:
        (names,) = (await pool.run(SurveyJob(source), lambda _: asyncio.sleep(0))).results
    except StepError as error:
        raise SetupError(f"Cannot load steps: {source.location}: {error}") from None
    if isinstance(names, StepError):
        raise SetupError(f"Cannot load steps: {names}")
    if not names:
        raise SetupError(f"{source.location} has no function or class marked with @fragline.step.")
    return list(names)


async def offer_for_ever(database: Database, names: Iterable[str]) -> None:
    while True:
        await database.write(functions.offer, [*names])
        await asyncio.sleep(functions.OFFERED_FOR_MS / 3000)


async def job_of(store: Store, offer: Offer, file: FileRow, task: Task, number: int) -> FunctionJob:
    step = task.step
    try:
        inputs = await step_request.inputs_of(store.database, task.queued, step, file)
        request_json = step_request.request_json(task.queued, step, file, inputs)
    except Refusal:
        raise StepError(step_request.TOO_LARGE["code"], step_request.TOO_LARGE["message"]) from None
    audio = await track_job(store, file, "audio", task.start_ms - AUDIO_LEAD_MS)
    source, span = offer.sources[step.options["function"]], (task.start_ms, task.end_ms)
    return FunctionJob(source, number, step.options, request_json, span, audio)


async def report_of(returned: Returned, task: Task) -> Report:
    report = await endpoint_outputs.checked(returned.result_json, task.queued)
    if report.error:
        message = report.error["message"].replace("output", f"output of step {task.step.key!r}", 1)
        return report._replace(error=report.error | {"message": message})
    if report.output and returned.damaged_count:
        report.output["metadata"]["damaged_frames"] = returned.damaged_count
    return report
