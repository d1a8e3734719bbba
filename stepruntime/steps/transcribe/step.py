"""`transcribe`: the words of the first audio track, and the sentences that they make."""

from fragline.outputs import Output
from stepruntime.process.protocol import AUDIO_LEAD_MS, SpeechJob
from stepruntime.worker.attempt import Attempt


async def run(attempt: Attempt) -> Output:
    task, step = attempt.task, attempt.task.step
    audio = await attempt.track("audio", task.start_ms - AUDIO_LEAD_MS)
    if audio is None:
        return step.traits.output(step.options)
    heard = (task.start_ms, task.end_ms)
    owned = step.owned_span(task.core, attempt.claim.file.duration_ms)
    job = SpeechJob(audio, heard, owned, step.options.get("language"), attempt.context.models)
    output: Output = await attempt.result(job)
    return output
