"""`redact_render`: a file of its own, with boxes blurred and spans muted."""

import asyncio
from contextlib import suppress
from functools import partial

from fragline.outputs import Output
from stepruntime.errors import StepError
from stepruntime.process.protocol import RenderJob
from stepruntime.process.render_plan import RenderPlan
from stepruntime.steps.upstream import Upstream, read_upstream
from stepruntime.worker.attempt import Attempt
from stepruntime.worker.bodies import FragmentWriter
from stepruntime.worker.leases import LAST_WRITE_S
from store.errors import StoreUnavailableError
from store.runs import renders
from store.store import Store


async def run(attempt: Attempt) -> Output:
    kinds = [kind for kind in ("video", "audio") if await attempt.track(kind)]
    plan, hidden = await read_upstream(attempt, lambda upstream: upstream.redaction(kinds))
    file_id, url, counts = None, None, dict[str, int]()
    if hidden["muted_count"] or plan.mutes or plan.boxes or plan.zones:
        api_url = await attempt.context.api_url()
        file_id, counts = await make_render(attempt, plan)
        url = f"{api_url}/files/{file_id}/content"
    metadata = {
        "render_id": file_id,
        "status": "complete" if file_id else "skipped",
        "output_url": url,
        "output_file_id": file_id,
    }
    return {"metadata": metadata | hidden | counts, "annotations": []}


async def make_render(attempt: Attempt, plan: RenderPlan) -> tuple[str, dict[str, int]]:
    """Return the new file's id, and what the render counted."""
    store, task = attempt.context.store, attempt.task
    job = RenderJob(await attempt.track("video"), await attempt.track("audio"), plan)
    models = await read_upstream(attempt, Upstream.models)
    file, left_ids = await store.database.write(renders.begin, attempt.claim.file, task, models)
    try:
        for file_id in left_ids:
            await store.blobs.delete_file(file_id)
        keeper = FragmentWriter(store, file.id, partial(renders.hold, file_id=file.id, task=task))
        counts = await attempt.result(job, keeper.keep)
        if (await store.database.write(renders.finish, file.id, task)).status == "failed":
            raise StepError("decode_failed", "Nothing in the file can be shown or heard.")
    except BaseException:
        await _discard(store, file.id)
        raise
    return file.id, counts


async def _discard(store: Store, file_id: str) -> None:
    # What this cannot remove is left to the next attempt, or goes as an idle upload.
    with suppress(StoreUnavailableError, TimeoutError):
        async with asyncio.timeout(LAST_WRITE_S):
            if await store.database.write(renders.discard, file_id):
                await store.blobs.delete_file(file_id)
