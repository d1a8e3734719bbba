import asyncio

from stepruntime.worker import loop as worker
from tests.support.api import segment, until


async def test_live_windows_are_decoded_while_file_steps_hold_every_slot(api, monkeypatch):
    async def run_claim(attempt):
        if attempt.task.step.shape is None:
            held.append(attempt)
            await release.wait()
        return await real_run_claim(attempt)

    async def is_every_slot_held():
        return len(held) == 2

    held, release, real_run_claim = [], asyncio.Event(), worker.run_claim
    monkeypatch.setattr(worker, "run_claim", run_claim)
    long_ids = [await api.start({"a": {"type": "probe"}}, await api.synthetic(1)) for _ in range(3)]
    await until(is_every_slot_held)
    await api.in_mid_upload({"frames": segment("sample_frames")})
    assert len(held) == 2
    release.set()
    for run_id in long_ids:
        await api.succeeded(run_id)
