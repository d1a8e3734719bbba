"""One module for each step type. Those that decode are imported by decoder processes only."""

from typing import Any

from fragline.outputs import Output

# How many keyframes before a window each step that looks at pictures must start from. Scenes
# compare with the two pictures before, and each of those may be a keyframe.
KEYFRAMES_BACK = {"sample_frames": 1, "detect_scenes": 3}

# Filters, joins and reviews need no worker: the scheduler deals with them.
RUNNABLE = frozenset(("probe", "filter", "join", "review", "endpoint", *KEYFRAMES_BACK))


def frames_output(every_ms: int, frame_count: int) -> Output:
    return {"metadata": {"every_ms": every_ms, "frame_count": frame_count}, "annotations": []}


def scenes_output(cuts: list[dict[str, Any]]) -> Output:
    return {"metadata": {"cut_count": len(cuts)}, "annotations": cuts}


def output_without_video(step_type: str, options: dict[str, Any]) -> Output:
    is_frames = step_type == "sample_frames"
    return frames_output(options["every_ms"], 0) if is_frames else scenes_output([])
