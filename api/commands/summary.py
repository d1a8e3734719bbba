"""One line on what each step of `fragline run` found."""

from collections.abc import Sequence
from typing import Any

from fragline.cli.output import clock
from fragline.resources import RunStep, WindowOutput

_MOST_TIMES_SHOWN = 8


def summary(step: RunStep, outputs: Sequence[WindowOutput]) -> str:
    if step["status"] != "succeeded" and not outputs:
        return ""
    metadata: list[dict[str, Any]] = [each["output"]["metadata"] for each in outputs]

    def total(field: str) -> int:
        return sum(each[field] for each in metadata)

    match step["type"]:
        case "probe":
            size = f"{metadata[0]['width']}x{metadata[0]['height']}, " * metadata[0]["has_video"]
            codecs = " + ".join(track["codec"] for track in metadata[0]["tracks"])
            return f"{clock(metadata[0]['duration_ms'])}, {size}{codecs}"
        case "sample_frames":
            return _counted(total("frame_count"), "frame")
        case "transcribe":
            return _counted(total("word_count"), "word")
        case "detect_scenes":
            return _with_times(outputs, "cut")
        case "detect_faces":
            return _with_times(outputs, "face")
        case "detect_pii":
            return _with_times(outputs, "private phrase")
        case "redact_render":
            return f"{total('blurred_count')} blurred, {total('muted_count')} muted"
    return ""


def _with_times(outputs: Sequence[WindowOutput], noun: str) -> str:
    times = [
        clock(found["start_ms"]) for each in outputs for found in each["output"]["annotations"]
    ]
    shown = ", ".join(times[:_MOST_TIMES_SHOWN] + ["..."] * (len(times) > _MOST_TIMES_SHOWN))
    return _counted(len(times), noun) + (f": {shown}" if times else "")


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
