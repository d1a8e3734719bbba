"""Runs claimed tasks, each by its type, and says what came of them."""

import logging

from fragline.definitions.step_types import STEP_TYPES
from fragline.errors import Refusal
from fragline.outputs import Output
from stepruntime.errors import StepError, internal_error
from stepruntime.process.protocol import VideoJob
from stepruntime.steps import module_of
from stepruntime.worker.attempt import Attempt
from store.errors import BlobMissingError, StoreUnavailableError
from store.media.integrity import MediaDamagedError
from store.runs.renders import RenderLostError
from store.runs.tasks import Outcome, Report

log = logging.getLogger(__name__)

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


def _report(result: Output | Report | StepError) -> Report:
    if isinstance(result, Report):
        return result
    if not isinstance(result, StepError):
        return Report(Outcome.SUCCEEDED, result)
    outcome = Outcome.MAY_RETRY if result.may_retry else Outcome.FAILED
    return Report(outcome, error={"code": result.code, "message": result.message})


async def _decode_once_for_all(attempt: Attempt) -> list[Output | StepError]:
    steps, core = [task.step for task in attempt.claim.tasks], attempt.task.core
    from_ms = core[0] - max(step.traits.lead_ms for step in steps)
    back = max(step.traits.keyframes_back for step in steps)
    if not (video := await attempt.track("video", from_ms, back)):
        return [step.traits.output(step.options) for step in steps]
    asked, is_window = [(step.type, step.options) for step in steps], steps[0].shape is not None
    return await attempt.results(VideoJob(video, core, asked, attempt.context.models, is_window))
