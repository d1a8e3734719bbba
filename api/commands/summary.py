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
            return _hidden(metadata[0])
    return ""


def _hidden(render: dict[str, Any]) -> str:
    """Say what a render hid, and what became of the time that no detector checked."""
    found = f"{render['blurred_count']} blurred, {render['muted_count']} muted"
    if not render["unchecked_ms"]:
        return found
    fates = {"wholly obscured": render["obscured_ms"], "silenced": render["silenced_ms"]}
    done = ", ".join(f"{clock(length_ms)} {fate}" for fate, length_ms in fates.items() if length_ms)
    return f"{found}; {clock(render['unchecked_ms'])} unchecked: {done or 'NOT hidden'}"


def _with_times(outputs: Sequence[WindowOutput], noun: str) -> str:
    times = [
        clock(found["start_ms"]) for each in outputs for found in each["output"]["annotations"]
    ]
    shown = ", ".join(times[:_MOST_TIMES_SHOWN] + ["..."] * (len(times) > _MOST_TIMES_SHOWN))
    return _counted(len(times), noun) + (f": {shown}" if times else "")


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
