"""One line on what each step of `fragline run` found."""

from collections.abc import Sequence
from typing import Any

from fragline.cli.output import clock
from fragline.definitions.step_types import STEP_TYPES
from fragline.outputs import Merge
from fragline.resources import RunStep, WindowOutput

_MOST_TIMES_SHOWN = 8


def summary(step: RunStep, outputs: Sequence[WindowOutput]) -> str:
    if step["status"] != "succeeded" and not outputs:
        return ""
    metadata: list[dict[str, Any]] = [each["output"]["metadata"] for each in outputs]

    traits = STEP_TYPES[step["type"]]
    if step["type"] == "probe":
        size = f"{metadata[0]['width']}x{metadata[0]['height']}, " * metadata[0]["has_video"]
        codecs = " + ".join(track["codec"] for track in metadata[0]["tracks"])
        return f"{clock(metadata[0]['duration_ms'])}, {size}{codecs}"
    if step["type"] == "redact_render":
        return _hidden(metadata[0])
    if len(traits.reports) == 1 or traits.is_users_own:
        return _with_times(outputs, traits.noun or "annotation")
    counts = [name for name, rule in (traits.fields or {}).items() if rule is Merge.SUM]
    return _counted(sum(each[counts[0]] for each in metadata), traits.noun) if counts else ""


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
