"""Runs claimed tasks, each by its type, and says what came of them."""

import logging

from fragline.errors import Refusal
from fragline.outputs import Output
from stepruntime.errors import StepError, internal_error
from stepruntime.process.protocol import AUDIO_LEAD_MS, PiiJob, SpeechJob, VideoJob
from stepruntime.steps import FACE_HOLD_MS, KEYFRAMES_BACK, output_without_track
from stepruntime.steps.probe import probe
from stepruntime.steps.publish import publish
from stepruntime.steps.redact_render.step import redact_render
from stepruntime.steps.upstream import Upstream
from stepruntime.worker.attempt import Attempt
from store.database import Reader
from store.errors import BlobMissingError, StoreUnavailableError
from store.files.renders import RenderLostError
from store.media.integrity import MediaDamagedError
from store.runs.inputs import read_inputs
from store.runs.tasks import Outcome, Report, Task

log = logging.getLogger(__name__)


async def run_claim(attempt: Attempt) -> list[Report]:
    """One report for each task. Trouble with the store is no fault of theirs, and is raised."""
    results: list[Output | StepError]
    try:
        if attempt.task.step.type == "filter":
            is_passed = await attempt.shop.store.database.read(_passes, attempt.task)
            return [Report(Outcome.SUCCEEDED if is_passed else Outcome.SKIPPED)]
        if run_one := _OF_ONE_TASK.get(attempt.task.step.type):
            results = [await run_one(attempt)]
        else:
            results = await _look_at_video(attempt)
    except StoreUnavailableError:
        raise
    except Exception as error:
        results = [_as_step_error(error)] * len(attempt.claim.tasks)
    return [_report(result) for result in results]


def _passes(reader: Reader, task: Task) -> bool:
    assert task.step.when
    inputs = read_inputs(reader, task.run_id, task.step, (task.start_ms, task.end_ms))
    return inputs.satisfy(task.step.when)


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


def _report(result: Output | StepError) -> Report:
    if not isinstance(result, StepError):
        return Report(Outcome.SUCCEEDED, result)
    outcome = Outcome.MAY_RETRY if result.may_retry else Outcome.FAILED
    return Report(outcome, error={"code": result.code, "message": result.message})


async def _look_at_video(attempt: Attempt) -> list[Output | StepError]:
    steps = [(task.step.type, task.step.options) for task in attempt.claim.tasks]
    core, back = attempt.task.core, max(KEYFRAMES_BACK[step_type] for step_type, _ in steps)
    lead_ms = FACE_HOLD_MS if any(step_type == "detect_faces" for step_type, _ in steps) else 0
    if video := await attempt.track("video", core[0] - lead_ms, back):
        is_window = attempt.task.step.shape is not None
        return await attempt.results(VideoJob(video, core, steps, attempt.shop.models, is_window))
    return [output_without_track(*step) for step in steps]


async def _probe(attempt: Attempt) -> Output:
    return probe(attempt.claim.file)


async def _transcribe(attempt: Attempt) -> Output:
    task, step = attempt.task, attempt.task.step
    audio = await attempt.track("audio", task.start_ms - AUDIO_LEAD_MS)
    if audio is None:
        return output_without_track(step.type, step.options)
    heard = (task.start_ms, task.end_ms)
    owned = step.owned_span(task.core, attempt.claim.file.duration_ms)
    job = SpeechJob(audio, heard, owned, step.options.get("language"), attempt.shop.models)
    output: Output = await attempt.result(job)
    return output


async def _detect_pii(attempt: Attempt) -> Output:
    options, transcripts = attempt.task.step.options, await attempt.upstream(Upstream.transcripts)
    output: Output = await attempt.result(
        PiiJob(transcripts, options["categories"], options["terms"], attempt.claim.file.duration_ms)
    )
    return output


_OF_ONE_TASK = {
    "probe": _probe,
    "transcribe": _transcribe,
    "detect_pii": _detect_pii,
    "redact_render": redact_render,
    "publish": publish,
}
