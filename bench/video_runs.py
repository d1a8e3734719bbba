"""Frames and scenes, by Fragline and by ffmpeg, with a check that each did the work."""

import tempfile
from pathlib import Path
from typing import Any

from bench.media import LENGTH_S, ffmpeg_cpu_s
from bench.servers import Server
from fragline import AsyncClient

JPEGS = "fps=1,scale=640:-2"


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
    frames = [each async for each in client.iterate_pipeline_run_frames(run_id, "frames")]
    assert [each["t_ms"] for each in frames] == [*range(0, length_s * 1000, 1000)]
    for key in step_keys:
        outputs = [each async for each in client.iterate_pipeline_run_outputs(run_id, key)]
        assert not any("damaged_frames" in each["output"]["metadata"] for each in outputs)
        windows = [window for each in outputs if (window := each["window"])]
        assert sum(each["end_ms"] - each["start_ms"] for each in windows) > (length_s - 1) * 1000


def ffmpeg_frames_cpu_s(video: Path, *input_options: object) -> float:
    """One thread costs it the least."""
    with tempfile.TemporaryDirectory() as folder:
        source = ("-filter_threads", 1, "-threads", 1, *input_options, "-i", video)
        jpegs = ("-an", "-vf", JPEGS, "-threads", 1, "-q:v", 4, Path(folder, "%d.jpg"))
        spent_s = ffmpeg_cpu_s(*source, *jpegs)
        assert len(list(Path(folder).iterdir())) == LENGTH_S
        return spent_s
