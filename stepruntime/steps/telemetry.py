"""`telemetry`: how the vehicle was driven. It was read as it arrived, so nothing is decoded."""

import orjson

from fragline.outputs import MAX_ANNOTATIONS, MAX_OUTPUT_BYTES, Output
from stepruntime.errors import StepError
from stepruntime.worker.attempt import Attempt
from store.media.driving import judged


async def run(attempt: Attempt) -> Output:
    task, file = attempt.task, attempt.claim.file
    output = await attempt.context.store.database.read(judged, file, task.core, task.step.options)
    if len(output["annotations"]) > MAX_ANNOTATIONS or len(orjson.dumps(output)) > MAX_OUTPUT_BYTES:
        message = "Its events do not fit in one output. Raise the thresholds, or use windows."
        raise StepError("output_too_large", message)
    return output
