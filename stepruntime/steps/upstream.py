"""What `detect_pii` and `redact_render` take from the steps before them. Both fail closed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from fragline.definitions import Definition, Step
from fragline.spans import merge_spans
from fragline.validation import MAX_SAFE_INTEGER
from stepruntime.errors import StepError
from stepruntime.process.protocol import Spoken
from stepruntime.process.render_plan import (
    Edges,
    Reading,
    RenderPlan,
    length_ms,
    moving_box,
    whole_picture,
)
from stepruntime.steps.redact_render.unchecked import unchecked_spans
from stepruntime.worker.attempt import Attempt
from store.database import Reader, present
from store.database.schema import FileRow
from store.runs.inputs import Inputs
from store.runs.model import load_run, steps_of
from store.runs.pipelines import load_definition
from store.runs.results import output_of, outputs_in, tasks_of
from store.runs.tasks import Task

T = TypeVar("T")

_ALL_TIME = (0, MAX_SAFE_INTEGER)
_LONGEST_MODEL = 255
_MOST_MODELS = 16  # of one step


class Redaction(NamedTuple):
    plan: RenderPlan
    counts: dict[str, int]  # for the step's metadata


class Upstream:
    def __init__(self, reader: Reader, file: FileRow, task: Task) -> None:
        self._reader, self._file, self._step = reader, file, task.step
        self._run_id = task.run_id
        run = load_run(reader, task.run_id)
        definition: Definition = load_definition(reader, run.pipeline_id, run.pipeline_version)
        rows = steps_of(reader, run.id)
        self._ids = {row.key: row.id for row in rows}
        not_skipped = {row.key: row.id for row in rows if row.status != "skipped"}
        self._inputs = Inputs(reader, run.id, definition, not_skipped, task.step, None)
        needed = definition.upstream[task.step.key]
        self._steps = [step for step in definition.steps.values() if step.key in needed]

    def transcripts(self) -> list[Spoken]:
        if not any(step.type == "transcribe" or step.traits.is_users_own for step in self._steps):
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

    def models(self) -> dict[str, list[str]]:
        """Return what each step's outputs name as their `model`. Workers may differ in that."""
        found = {}
        for step in self._steps:
            may_name = step.traits.is_users_own or "model" in (step.traits.fields or {})
            rows = outputs_in(self._reader, self._ids[step.key], _ALL_TIME) if may_name else ()
            named = (row.output["metadata"].get("model") for row in rows)
            if names := {name[:_LONGEST_MODEL] for name in named if isinstance(name, str)}:
                found[step.key] = sorted(names)[:_MOST_MODELS]
        return found

    def render_output(self) -> dict[str, Any]:
        """Return the metadata of the one `redact_render`."""
        (step,) = (each for each in self._steps if each.type == "redact_render")
        metadata: dict[str, Any] = output_of(self._reader, self._ids[step.key], 0)["metadata"]
        return metadata

    def redaction(self, track_kinds: Sequence[str]) -> Redaction:
        """Return what the render hides in a file with these kinds of track."""
        options, end_ms = self._step.options, present(self._file.duration_ms)
        self._refuse_failed_windows()
        is_reported = self._may_be_reported(set(options["kinds"]))
        boxes, mutes, pad_ms = [], [], options["mute_pad_ms"]
        for each in self._selected(set(options["kinds"])):
            if each.get("keyframes") and "video" in track_kinds:
                boxes.append(moving_box(each, options["box_pad"], end_ms))
            elif not each.get("keyframes") and "audio" in track_kinds:
                mutes.append((each["start_ms"] - pad_ms, each["end_ms"] + pad_ms))
        by_track = unchecked_spans(self._reader, self._run_id, self._step.key)
        unseen, unheard = (by_track[k] if k in track_kinds else [] for k in ("video", "audio"))
        obscured, silenced = ([], []) if options.get("unchecked") == "keep" else (unseen, unheard)
        counts = {
            "blurred_count": len(boxes),
            "muted_count": len(mutes),
            "unchecked_ms": length_ms(unseen + unheard) if is_reported else end_ms,
            "obscured_ms": length_ms(obscured),
            "silenced_ms": length_ms(silenced),
        }
        boxes += (whole_picture(span, end_ms) for span in obscured)
        boxes.sort(key=lambda box: box.start_ms)
        zones = [Edges.of(zone) for zone in options["zones"] if "video" in track_kinds]
        return Redaction(
            RenderPlan(boxes, zones, merge_spans(mutes + silenced), self.readings()), counts
        )

    def _refuse_failed_windows(self) -> None:
        for step in self._steps:
            rows = tasks_of(self._reader, self._ids[step.key])
            if failed := [(r.core_start_ms, r.end_ms) for r in rows if r.status == "failed"]:
                cause = f"The window of {step.key!r} at {failed[0][0]} ms failed"
                raise _incomplete(f"{cause} and {length_ms(failed)} ms went unchecked in all")

    def _may_be_reported(self, kinds: set[str]) -> bool:
        # With a detector upstream and none of its kinds listed, one is surely misspelt.
        types = {step.type for step in self._steps}
        found = {kind: step.traits for step in self._steps for kind in step.traits.reports}
        if kinds & found.keys() or types & {"endpoint", "python", "review"}:
            return True
        if private := [kind for kind, traits in found.items() if traits.finds_private]:
            message = f"No step upstream reports any of its 'kinds'. Add {min(private)!r} to them."
            raise StepError("input_missing", message)
        return False

    def readings(self) -> dict[str, list[list[Reading]]]:
        """Return the windows that ran before the last fragment, and may have missed samples."""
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
            its_kinds = {*step.traits.reports, *step.traits.feeds} or kinds_seen or kinds
            if is_truncated and its_kinds & kinds:
                raise _incomplete(f"The output of {step.key!r} is truncated")


async def read_upstream(attempt: Attempt, read: Callable[[Upstream], T]) -> T:
    return await attempt.context.store.database.read(
        lambda reader: read(Upstream(reader, attempt.claim.file, attempt.task))
    )


def _words(annotations: list[dict[str, Any]]) -> list[tuple[str, int, int]]:
    # A service may give only segments. Each of their words then spans the whole of one.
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
