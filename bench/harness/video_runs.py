"""Frames and scenes, by Fragline and by ffmpeg, with a check that each did the work."""

import tempfile
from pathlib import Path
from typing import Any

from bench.harness.media import LENGTH_S, ffmpeg_cpu_s
from bench.harness.servers import Server
from fragline import AsyncClient

EACH_SECOND, SCALED = "fps=1", "scale=640:-2"


def in_windows(step_type: str, window_ms: int, **options: Any) -> dict[str, Any]:
    windows = {"mode": "segment", "window_ms": window_ms}
    return {"type": step_type, "granularity": windows, "with": options}


def frames_and_scenes(window_ms: int) -> dict[str, Any]:
    frames, scenes = (in_windows(each, window_ms) for each in ("sample_frames", "detect_scenes"))
    return {"steps": {"frames": frames, "scenes": scenes}}


async def run_cpu_s(
    server: Server, client: AsyncClient, pipeline_id: str, video: Path
) -> tuple[float, str]:
    """All that the server and its decoders spend on an upload and a run, and the run's id."""
    await server.settle()
    before_s = server.cpu_s()
    file = await client.create_fragmented_file(video.name)
    run = await client.create_pipeline_run(pipeline_id, file["id"])
    await client.upload_fragmented(video, file_id=file["id"])
    assert (await client.wait_for_pipeline_run(run["id"]))["status"] == "succeeded"
    await server.settle()
    return server.cpu_s() - before_s, run["id"]


async def check_run(client: AsyncClient, run_id: str, length_s: int, *step_keys: str) -> None:
    """There is a frame for each second, and each step's windows cover the video, all decoded."""
    run = await client.get_pipeline_run(run_id)
    duration_ms = (await client.get_file(run["file_id"]))["duration_ms"]
    assert duration_ms
    assert abs(duration_ms - length_s * 1000) < 1000
    frames = [each async for each in client.iterate_pipeline_run_frames(run_id, "frames")]
    assert [each["t_ms"] for each in frames] == [*range(0, duration_ms, 1000)]
    for key in step_keys:
        outputs = [each async for each in client.iterate_pipeline_run_outputs(run_id, key)]
        assert not any("damaged_frames" in each["output"]["metadata"] for each in outputs)
        windows = [window for each in outputs if (window := each["window"])]
        assert sum(each["end_ms"] - each["start_ms"] for each in windows) == duration_ms


def ffmpeg_frames_cpu_s(video: Path, is_keyframes_only: bool = False) -> float:
    """One thread costs it the least."""
    skipped = "nokey" if is_keyframes_only else "default"
    ending = ":eof_action=pass" if is_keyframes_only else ""  # or the last keyframe is dropped
    with tempfile.TemporaryDirectory() as folder:
        source = ("-filter_threads", 1, "-threads", 1, "-skip_frame", skipped, "-i", video, "-an")
        jpegs = ("-vf", f"{EACH_SECOND}{ending},{SCALED}", "-threads", 1, "-q:v", 4)
        spent_s = ffmpeg_cpu_s(*source, *jpegs, Path(folder, "%d.jpg"))
        assert len(list(Path(folder).iterdir())) == LENGTH_S
        return spent_s
