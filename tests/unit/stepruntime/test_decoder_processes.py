import asyncio
import signal

import psutil
import pytest

from stepruntime.process.pool import DecoderPool
from stepruntime.worker import loop as worker
from tests.support.api import segment
from tests.support.media import clip

pytestmark = pytest.mark.fresh_interpreters  # a fork would be no child of this process


def decoders():
    return [
        each
        for each in psutil.Process().children()
        if "stepruntime.process.child" in each.cmdline()
    ]


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(worker, "DecoderPool", lambda: DecoderPool(silence_limit_s=5))


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
async def test_a_decoder_that_dies_or_hangs_costs_one_attempt(api, store, monkeypatch, blow):
    local, is_struck = store.blobs.local, asyncio.Event()

    def strike_in_mid_job(*place):
        if not is_struck.is_set():
            is_struck.set()
            for process in decoders():
                process.send_signal(blow)
        return local(*place)

    monkeypatch.setattr(store.blobs, "local", strike_in_mid_job)
    run_id = await api.start(
        {"frames": {"type": "sample_frames"}}, await api.upload(clip(3, audio=False))
    )
    assert (await api.succeeded(run_id))["steps"][0]["attempt"] == 2
    (retry,) = [each for each in await api.events(run_id) if each["topic"].endswith("retrying")]
    assert retry["error"]["code"] == "decoder_killed"
    assert [t_ms for t_ms, _, _ in await api.frames(run_id, "frames")] == [0, 1000, 2000]


async def test_decoders_stay_warm_between_runs(api):
    file_id, steps = await api.upload(clip()), {"frames": segment("sample_frames", 1000)}
    await api.succeeded(await api.start(steps, file_id))
    first = set(decoders())
    await api.succeeded(await api.start(steps, file_id))
    assert first
    assert first <= set(decoders())
    assert len(decoders()) <= 2
