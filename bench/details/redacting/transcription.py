"""Time and memory to transcribe synthetic speech, with FRAGLINE_WHISPER_MODEL or the default.

Time: 6 minutes in 30 s windows with 2 s of overlap, on a warm server, from the run's start to its
end. The peer is faster-whisper on the whole file, with the same int8 weights, every core, word
times and voice detection. Medians of 3 rounds that alternate between the two.

Memory: the peak of a new server and its decoders (PSS, every 100 ms) in file mode.
"""

import asyncio
import os
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from faster_whisper import WhisperModel
from huggingface_hub import snapshot_download

from api.server.settings import Settings
from bench.harness.media import speech
from bench.harness.servers import FRAGLINE, Server, serving
from fragline import AsyncClient
from stepruntime.steps.transcribe.whisper import SETTING, choose_files, in_own_layout

ROUNDS = 3
SHORT_S, LONG_S = 360, 3600
MODEL = os.environ.get(SETTING, Settings.model_fields["whisper_model"].default)
_WINDOWS = {"mode": "segment", "window_ms": 30_000, "overlap_ms": 2000}


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    word_count: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s, {self.cpu_s:.1f} CPU s, {self.word_count:.0f} words"


async def measure() -> None:
    print(MODEL)
    await _compare_times()
    short_mb, long_mb = [await _peak_mb(length_s) for length_s in (SHORT_S, LONG_S)]
    print(f"6 minutes {short_mb:.0f} MB, an hour {long_mb:.0f} MB: {long_mb / short_mb:.2f} times")


async def _compare_times() -> None:
    rounds, sound = [], speech(SHORT_S)
    async with serving(*FRAGLINE, variables={SETTING: MODEL}) as server:
        await _fragline(server, speech(60), _WINDOWS)
        bare = WhisperModel(_weights(), "cpu", compute_type="int8", cpu_threads=os.cpu_count())
        for _ in range(ROUNDS):
            rounds.append((await _fragline(server, sound, _WINDOWS), _bare(bare, sound)))
    ours, theirs = (
        Cost(*map(median, zip(*side, strict=True))) for side in zip(*rounds, strict=True)
    )
    print(
        f"Fragline {ours}; faster-whisper {theirs}: {ours.wall_s / theirs.wall_s:.2f} times the "
        f"time, {ours.cpu_s / theirs.cpu_s:.2f} times the CPU"
    )


def _weights() -> str:
    folder = Path(MODEL)
    if not folder.is_dir():
        folder = Path(snapshot_download(MODEL, local_files_only=True, allow_patterns=[]))
    names = choose_files(sorted(each.name for each in folder.iterdir()))
    return str(in_own_layout([folder / name for name in names]))


async def _fragline(server: Server, sound: Path, granularity: dict[str, Any]) -> Cost:
    definition = {"steps": {"text": {"type": "transcribe", "granularity": granularity}}}
    async with AsyncClient(server.key, server.url) as client:
        pipeline = await client.create_pipeline(f"text-{time.time_ns()}", definition)
        file = (await client.upload_fragmented(sound)).file
        began_s, before_s = time.perf_counter(), server.cpu_s()
        run = await client.create_pipeline_run(pipeline["id"], file["id"])
        assert (await client.wait_for_pipeline_run(run["id"]))["status"] == "succeeded"
        wall_s, cpu_s = time.perf_counter() - began_s, server.cpu_s() - before_s
        windows = client.iterate_pipeline_run_outputs(run["id"], "text")
        counts = [w["output"]["metadata"]["word_count"] async for w in windows if w["output"]]
    return Cost(wall_s, cpu_s, sum(counts))


def _bare(model: WhisperModel, sound: Path) -> Cost:
    began_s, before_s = time.perf_counter(), time.process_time()
    segments, _ = model.transcribe(str(sound), word_timestamps=True, vad_filter=True)
    word_count = sum(len(segment.words) for segment in segments)
    return Cost(time.perf_counter() - began_s, time.process_time() - before_s, word_count)


async def _peak_mb(length_s: int) -> float:
    sound, peak_bytes = speech(length_s), 0
    async with serving(*FRAGLINE, variables={SETTING: MODEL}) as server:
        work = asyncio.create_task(_fragline(server, sound, {"mode": "file"}))
        while not (await asyncio.wait([work], timeout=0.1))[0]:
            sizes = (each.memory_full_info().pss for each in server.with_children())
            peak_bytes = max(peak_bytes, sum(sizes))
    print(f"{length_s} s in file mode: {work.result()}")
    assert work.result().word_count > length_s
    return peak_bytes / 1e6
