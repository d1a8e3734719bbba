"""`detect_pii`: hands the transcripts upstream to a decoder process, which searches them."""

from fragline.outputs import Output
from stepruntime.process.protocol import PiiJob
from stepruntime.steps.upstream import Upstream, read_upstream
from stepruntime.worker.attempt import Attempt
from store.database import present


async def run(attempt: Attempt) -> Output:
    options, end_ms = attempt.task.step.options, present(attempt.claim.file.duration_ms)
    transcripts = await read_upstream(attempt, Upstream.transcripts)
    job = PiiJob(transcripts, options["categories"], options["terms"], end_ms)
    output: Output = await attempt.result(job)
    return output
