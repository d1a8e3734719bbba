"""The pipelines that `fragline run` has built in."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Any


class Preset(StrEnum):
    FRAMES = "frames"
    REDACT = "redact"


def _in_windows(step_type: str, window_ms: int, overlap_ms: int = 0) -> dict[str, Any]:
    shape = {"window_ms": window_ms, "overlap_ms": overlap_ms}
    return {"type": step_type, "granularity": {"mode": "segment", **shape}}


PRESET_STEPS: dict[Preset, dict[str, Any]] = {
    Preset.FRAMES: {
        "probe": {"type": "probe"},
        "frames": _in_windows("sample_frames", 2000),
        "scenes": _in_windows("detect_scenes", 2000),
    },
    # examples/redact.json, without its review.
    Preset.REDACT: {
        "faces": _in_windows("detect_faces", 10_000),
        "text": _in_windows("detect_text", 10_000),
        "transcript": _in_windows("transcribe", 300_000, 20_000),
        "pii": {"type": "detect_pii", "needs": ["transcript"]},
        "redacted": {
            "type": "redact_render",
            "needs": ["faces", "text", "pii"],
            "with": {"kinds": ["face", "pii.spoken", "text.visible"]},
        },
        "shared": {"type": "publish", "needs": ["redacted"], "with": {"source": "redacted"}},
    },
}


def with_functions(steps: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Add a step for each function. They are ordered, which is right with a state or without."""
    steps = dict(steps)
    for name in names:
        words = re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Za-z][a-z0-9]*", name)
        key = "_".join(words).lower()[:56] or "step"
        key += f"_{len(steps)}" * (key in steps)
        steps[key] = _in_windows("python", 2000) | {"ordered": True, "with": {"function": name}}
    return steps
