"""Runs claimed tasks, each by its type, and says what came of them."""

import logging
from typing import Any

from fragline.definitions.step_types import STEP_TYPES
from fragline.errors import Refusal
from fragline.outputs import Output
from fragline.spans import Span
from stepruntime.errors import StepError, internal_error
from stepruntime.process.protocol import FunctionJob, KeepFrames, Returned
from stepruntime.steps import module_of
from stepruntime.worker import functions
from stepruntime.worker.attempt import Attempt, FunctionLostError
from stepruntime.worker.file_jobs import video_job
from store.errors import BlobMissingError, StoreUnavailableError
from store.media.integrity import MediaDamagedError
from store.runs.renders import RenderLostError
from store.runs.tasks import Outcome, Report

log = logging.getLogger(__name__)

_Result = Output | Report | StepError

_RUNS = {name: module_of(name).run for name, it in STEP_TYPES.items() if it.runner == "worker"}


async def run_claim(attempt: Attempt) -> list[Report]:
    """Run a claim, and return a report for each task. Trouble with the store is raised."""
    step = attempt.task.step
    try:
        if step.traits.runner == "shared_decode":
            results = await _decode_once_for_all(attempt)
        else:
            results = [await _RUNS[step.type](attempt)]
    except StoreUnavailableError:
        raise
    except Exception as error:
        results = [_as_step_error(error)] * len(attempt.claim.tasks)
    return [_report(result) for result in results]


def _as_step_error(error: Exception) -> StepError:
    match error:
        case StepError():
            return error
        case BlobMissingError():
            return StepError("media_missing", str(error))
        case MediaDamagedError():
            return StepError(error.code, error.message)
        case Refusal(code="file_deleted"):
            return StepError(error.code, error.message)
        case RenderLostError():
            return StepError("file_deleted", "The render was deleted while it was being made.")
    log.error("A step failed", exc_info=error)
    return internal_error(error)


def _report(result: _Result) -> Report:
    if isinstance(result, Report):
        return result
    if not isinstance(result, StepError):
        return Report(Outcome.SUCCEEDED, result)
    outcome = Outcome.MAY_RETRY if result.may_retry else Outcome.FAILED
    return Report(outcome, error={"code": result.code, "message": result.message})


async def _decode_once_for_all(attempt: Attempt) -> list[_Result]:
    tasks, context, file = attempt.claim.tasks, attempt.context, attempt.claim.file
    calls: dict[int, FunctionJob] = {}
    for number, task in enumerate(tasks):
        if task.step.type == "python":
            try:
                calls[number] = await functions.job_of(
                    context.store, context.offer, file, task, number
                )
            except StepError as error:
                return _blamed_on(number, error, len(tasks))
    try:
        results = await _decode(attempt, calls)
    except FunctionLostError as lost:
        guilty, message = lost.args
        return _blamed_on(guilty, StepError("function_killed", message, may_retry=True), len(tasks))
    return [
        await functions.report_of(each, task) if isinstance(each, Returned) else each
        for task, each in zip(tasks, results, strict=True)
    ]


async def _decode(attempt: Attempt, calls: dict[int, FunctionJob]) -> list[Any]:
    core = attempt.task.core
    if head := await attempt.context.head_starts.take(attempt.claim):
        done = [head.parts[task.lease.step_id] for task in attempt.claim.tasks]
        for number, part in enumerate(done):
            if part.jpegs:
                await attempt.keep_frames(KeepFrames(number, part.jpegs))
        if head.end_ms == core[1]:
            return [part.output for part in done]
        rest = await _decode_span(attempt, (head.end_ms, core[1]), calls)
        if all(part.add(output) for part, output in zip(done, rest, strict=True)):
            return [part.output for part in done]
    return await _decode_span(attempt, core, calls)


async def _decode_span(attempt: Attempt, core: Span, calls: dict[int, FunctionJob]) -> list[Any]:
    steps, context = [task.step for task in attempt.claim.tasks], attempt.context
    if job := await video_job(
        context.store, context.models, attempt.claim.file, steps, core, calls
    ):
        return await attempt.results(job)
    return [
        (await attempt.results(calls[n]))[0] if n in calls else step.traits.output(step.options)
        for n, step in enumerate(steps)
    ]


def _blamed_on(guilty: int, error: StepError, task_count: int) -> list[_Result]:
    """Return one task's failure. Those that were to share its pass lose no attempt."""
    return [error if n == guilty else Report(Outcome.HANDED_BACK) for n in range(task_count)]
