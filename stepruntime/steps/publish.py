"""`publish`: where a file plays. The routes serve its stored fragments, with no transcoding."""

from fragline.outputs import Output
from stepruntime.process.render_plan import RenderPlan
from stepruntime.steps.redact_render.step import make_render
from stepruntime.steps.upstream import Upstream, read_upstream
from stepruntime.worker.attempt import Attempt


async def run(attempt: Attempt) -> Output:
    options, api_url = attempt.task.step.options, await attempt.context.api_url()
    is_redacted = options["source"] == "redacted"
    file_id = await _redacted_id(attempt) if is_redacted else attempt.claim.file.id
    base, formats = f"{api_url}/files/{file_id}", options["formats"]
    metadata = {
        "file_id": file_id,
        "source_url": f"{base}/content",
        "hls_url": f"{base}/hls/master.m3u8" if "hls" in formats else None,
        "dash_url": f"{base}/dash/manifest.mpd" if "dash" in formats else None,
    }
    return {"metadata": metadata, "annotations": []}


async def _redacted_id(attempt: Attempt) -> str:
    # Even with nothing to hide, a token for the original would open its places and its frames.
    if file_id := (await read_upstream(attempt, Upstream.render_output))["output_file_id"]:
        return str(file_id)
    plan = RenderPlan(readings=await read_upstream(attempt, Upstream.readings))
    return (await make_render(attempt, plan))[0]
