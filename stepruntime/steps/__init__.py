"""One module for each step type. Those that decode are imported by decoder processes only."""

from typing import Any

from fragline.outputs import Output

# How many keyframes before a window each step that looks at pictures must start from. A stream
# that is refreshed gradually needs a second. Scenes compare with the two pictures before, and each
# of those may be a keyframe.
KEYFRAMES_BACK = {"sample_frames": 2, "detect_scenes": 3, "detect_faces": 2}

# A face that turns away or blurs is looked for, and kept covered, for this long.
FACE_HOLD_MS = 250


def frames_output(every_ms: int, frame_count: int) -> Output:
    return {"metadata": {"every_ms": every_ms, "frame_count": frame_count}, "annotations": []}


def scenes_output(cuts: list[dict[str, Any]]) -> Output:
    return {"metadata": {"cut_count": len(cuts)}, "annotations": cuts}


def faces_output(faces: list[dict[str, Any]]) -> Output:
    return {"metadata": {"face_count": len(faces)}, "annotations": faces}


def transcript_output(
    annotations: list[dict[str, Any]],
    word_count: int,
    segment_count: int,
    is_truncated: bool,
    language: str | None,
) -> Output:
    counts = {"word_count": word_count, "segment_count": segment_count}
    metadata = {**counts, "truncated": is_truncated, "language": language}
    return {"metadata": metadata, "annotations": annotations}


def output_without_track(step_type: str, options: dict[str, Any]) -> Output:
    match step_type:
        case "sample_frames":
            return frames_output(options["every_ms"], 0)
        case "detect_scenes":
            return scenes_output([])
        case "detect_faces":
            return faces_output([])
    return transcript_output([], 0, 0, False, options.get("language"))
