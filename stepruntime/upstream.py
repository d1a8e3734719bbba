"""What `detect_pii` and `redact_render` take from the steps before them. Both fail closed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fragline.definitions import Definition, Step
from fragline.outputs import Span
from stepruntime.errors import StepError
from stepruntime.messages import Spoken
from stepruntime.render.plan import Edges, Plan, Reading, merged, moving_box
from store.database import Reader, Record
from store.inputs import Inputs
from store.pipelines import load_definition
from store.results import output_of, tasks_of
from store.runs import load_run, steps_of
from store.tasks import Task

# An endpoint or a review may report anything.
_REPORTED_BY = {
    "detect_faces": {"face"},
    "detect_scenes": {"scene.cut"},
    "transcribe": {"speech.word", "speech.segment"},
    "detect_pii": {"pii.spoken"},
}
# What would be missed where a detector did not run.
_KINDS_FROM = _REPORTED_BY | {"transcribe": _REPORTED_BY["transcribe"] | {"pii.spoken"}}


class Redaction(NamedTuple):
    plan: Plan
    blurred_count: int
    muted_count: int
    unchecked_ms: int


class Upstream:
    def __init__(self, reader: Reader, file: Record, task: Task) -> None:
        self._reader, self._file, self._step = reader, file, task.step
        run = load_run(reader, task.run_id)
        definition: Definition = load_definition(reader, run.pipeline_id, run.pipeline_version)
        rows = steps_of(reader, run.id)
        self._ids = {row.key: row.id for row in rows}
        not_skipped = {row.key: row.id for row in rows if row.status != "skipped"}
        self._inputs = Inputs(reader, run.id, definition, not_skipped, task.step, None)
        needed = definition.upstream[task.step.key]
        self._steps = [step for step in definition.steps.values() if step.key in needed]

    def transcripts(self) -> list[Spoken]:
        if not any(step.type in ("transcribe", "endpoint") for step in self._steps):
            message = "There is no transcript to search. Add a 'transcribe' step to its 'needs'."
            raise StepError("input_missing", message)
        return [self._spoken(step) for step in self._inputs.upstream]

    def _spoken(self, step: Step) -> Spoken:
        words, seams_ms, language = [], set[int](), None
        for row, output in self._inputs.windows_of(step):
            metadata, annotations = output["metadata"], output["annotations"]
            said = _words(annotations)
            if metadata.get("truncated") is True and (said or step.type == "transcribe"):
                message = f"The transcript of {step.key!r} left words out. Use shorter windows."
                raise StepError("input_truncated", message)
            words += said
            seams_ms.add(row.core_start_ms - step.lag_ms)
            language = (
                metadata["language"] if isinstance(metadata.get("language"), str) else language
            )
        return Spoken(sorted(words, key=lambda word: word[1]), seams_ms, language)

    def render_output(self) -> dict[str, Any]:
        """The metadata of the one `redact_render`."""
        (step,) = (each for each in self._steps if each.type == "redact_render")
        metadata: dict[str, Any] = output_of(self._reader, self._ids[step.key], 0)["metadata"]
        return metadata

    def redaction(self, track_kinds: Sequence[str]) -> Redaction:
        options, end_ms = self._step.options, self._file.duration_ms
        windows = {step.key: tasks_of(self._reader, self._ids[step.key]) for step in self._steps}
        for key, rows in windows.items():
            if failed := next((row for row in rows if row.status == "failed"), None):
                raise _incomplete(f"The window of {key!r} at {failed.core_start_ms} ms failed")
        is_reported = self._may_be_reported(set(options["kinds"]))
        boxes, mutes, pad_ms = [], [], options["mute_pad_ms"]
        for each in self._selected(set(options["kinds"])):
            if each.get("keyframes") and "video" in track_kinds:
                boxes.append(moving_box(each, options["box_pad"], end_ms))
            elif not each.get("keyframes") and "audio" in track_kinds:
                mutes.append((each["start_ms"] - pad_ms, each["end_ms"] + pad_ms))
        zones = [Edges.of(zone) for zone in options["zones"] if "video" in track_kinds]
        boxes.sort(key=lambda box: box.start_ms)
        plan = Plan(boxes, zones, merged(mutes), self.readings())
        unchecked = merged(span for step in self._steps for span in self._unchecked(step, windows))
        unchecked_ms = sum(end - start for start, end in unchecked) if is_reported else end_ms
        return Redaction(plan, len(boxes), len(mutes), unchecked_ms)

    def _may_be_reported(self, kinds: set[str]) -> bool:
        """With a detector upstream and none of its kinds listed, one is surely misspelt."""
        types = {step.type for step in self._steps}
        found = {kind for name, its in _REPORTED_BY.items() if name in types for kind in its}
        if kinds & found or types & {"endpoint", "review"}:
            return True
        if private := found & {"face", "pii.spoken"}:
            message = f"No step upstream reports any of its 'kinds'. Add {min(private)!r} to them."
            raise StepError("input_missing", message)
        return False

    def readings(self) -> dict[str, list[list[Reading]]]:
        """Only windows that ran before the last fragment came can have missed a sample."""
        found: dict[str, list[list[Reading]]] = {}
        for step in self._steps:
            early = [
                Reading(row.core_start_ms, row.end_ms, row.fragment_count)
                for row in (tasks_of(self._reader, self._ids[step.key]) if step.shape else ())
                if row.fragment_count is not None and row.fragment_count < self._file.fragment_count
            ]
            for kind in step.traits.reads if early else ():
                found.setdefault(kind, []).append(early)
        return found

    def _selected(self, kinds: set[str]) -> Iterator[dict[str, Any]]:
        for step in self._inputs.upstream:
            is_truncated, kinds_seen = False, set[str]()
            for row, output in self._inputs.windows_of(step):
                is_truncated |= output["metadata"].get("truncated") is True
                kinds_seen |= {each["kind"] for each in row.output["annotations"]}
                yield from (each for each in output["annotations"] if each["kind"] in kinds)
            # What was left out may be all that there was of its kind.
            its_kinds = _KINDS_FROM.get(step.type) or kinds_seen or kinds
            if is_truncated and its_kinds & kinds:
                raise _incomplete(f"The output of {step.key!r} is truncated")

    def _unchecked(self, step: Step, windows: dict[str, Sequence[Record]]) -> Iterator[Span]:
        """What lies between the windows in which a detector ran."""
        kinds, end_ms = set(self._step.options["kinds"]), self._file.duration_ms
        if step.type != "endpoint" and not kinds & _KINDS_FROM.get(step.type, set()):
            return
        checked_ms = 0
        for row in (row for row in windows[step.key] if row.status == "succeeded"):
            start_ms, until_ms = step.owned_span((row.core_start_ms, row.end_ms), end_ms)
            yield checked_ms, start_ms
            checked_ms = until_ms
        yield checked_ms, end_ms


def _words(annotations: list[dict[str, Any]]) -> list[tuple[str, int, int]]:
    """A service may give only segments. Each of their words then spans the whole of one."""
    for kind in ("speech.word", "speech.segment"):
        if found := [each for each in annotations if each["kind"] == kind]:
            return [
                (text, each["start_ms"], each["end_ms"])
                for each in found
                for text in each.get("text", "").split()
            ]
    return []


def _incomplete(cause: str) -> StepError:
    return StepError("input_incomplete", f"{cause}, so something private could be left in.")
