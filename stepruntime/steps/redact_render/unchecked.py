"""Works out which spans of the picture and the sound a render's detectors did not check."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from fragline.definitions import Definition, Step
from fragline.definitions.step_types import STEP_TYPES
from fragline.spans import Span, merge_spans
from store.database import Reader, present
from store.files.model import load_file
from store.runs.model import load_run, steps_of
from store.runs.pipelines import load_definition
from store.runs.results import outputs_in, tasks_of

_ENDED = ("succeeded", "failed", "skipped", "cancelled")
_TRACKS = ("video", "audio")
_TRACK_OF_KIND = {kind: track for it in STEP_TYPES.values() for kind, track in it.reports.items()}


class Coverage(NamedTuple):
    """What one step upstream of a render did."""

    checked: list[Span]
    reported: set[tuple[str, str]]  # each kind that it found, with the track that this hides


def unchecked_spans(reader: Reader, run_id: str, render_key: str) -> dict[str, list[Span]]:
    """Return the spans that a render's detectors did not check, by kind of track.

    The file must be sealed. A step that is still open is expected to check all of it. No step
    is open by the time the render starts.
    """
    run = load_run(reader, run_id)
    definition = load_definition(reader, run.pipeline_id, run.pipeline_version)
    end_ms = present(load_file(reader, run.file_id).duration_ms)
    work = {
        row.key: _read_work(reader, definition.steps[row.key], row.id, end_ms)
        if row.status in _ENDED
        else Coverage([(0, end_ms)], set())
        for row in steps_of(reader, run_id)
        if row.key in definition.upstream[render_key]
    }
    return _unchecked_by_track(definition, definition.steps[render_key], work, end_ms)


def _read_work(reader: Reader, step: Step, step_id: str, end_ms: int) -> Coverage:
    checked = [
        step.owned_span((row.core_start_ms, row.end_ms), end_ms)
        for row in tasks_of(reader, step_id)
        if row.status == "succeeded"
    ]
    unchecked, reported = _outside(checked, end_ms), set[tuple[str, str]]()
    finds_boxes = "video" in step.traits.reports.values() or step.type == "python"
    has_more_to_say = finds_boxes or step.traits.is_users_own
    for row in outputs_in(reader, step_id, (0, end_ms + 1)) if has_more_to_say else ():
        metadata, found = row.output["metadata"], row.output["annotations"]
        reported |= {
            (each["kind"], "video" if each.get("keyframes") else "audio") for each in found
        }
        if finds_boxes and metadata.get("damaged_frames"):
            # An output that does not say where they are leaves its whole window unchecked.
            spans = metadata.get("damaged_spans_ms", [(row.core_start_ms, row.end_ms)])
            unchecked += map(tuple, spans)
    return Coverage(_outside(unchecked, end_ms), reported)


def _unchecked_by_track(
    definition: Definition, render: Step, work: Mapping[str, Coverage], end_ms: int
) -> dict[str, list[Span]]:
    # Each detector must cover the file. Steps that run the same one may share the work.
    checked: dict[tuple[str, object], list[Span]] = {}
    for key, track in _duties(definition, render, work):
        checked.setdefault((track, _detector_of(definition.steps[key])), []).extend(
            work[key].checked
        )
    missed: dict[str, list[Span]] = {track: [] for track in _TRACKS}
    for (track, _), spans in checked.items():
        missed[track] = merge_spans(missed[track] + _outside(spans, end_ms))
    return missed


def _duties(
    definition: Definition, render: Step, work: Mapping[str, Coverage]
) -> Iterator[tuple[str, str]]:
    """Yield the key of each step that the render relies on, with a track that the step checks."""
    kinds, steps = set(render.options["kinds"]), [definition.steps[key] for key in work]
    built_in = {kind for step in steps for kind in step.traits.reports}
    reported = {each for done in work.values() for each in done.reported}
    transcribers = _transcribers(definition, work) if "pii.spoken" in kinds else set()
    for step in steps:
        if not step.traits.is_users_own:
            its_kinds = kinds & {*step.traits.reports, *step.traits.feeds}
            yield from ((step.key, _TRACK_OF_KIND[kind]) for kind in its_kinds)
            continue
        # A service answers for what it reported, and for all that no built-in step looks for.
        tracks = {track for kind, track in work[step.key].reported if kind in kinds}
        tracks |= {track for kind in kinds - built_in for track in _tracks_of(kind, reported)}
        tracks |= {"audio"} if step.key in transcribers else set()
        yield from ((step.key, track) for track in tracks)
        # It may have been shown nothing but sampled frames.
        for key in definition.upstream[step.key] if "video" in tracks else ():
            if definition.steps[key].type == "sample_frames":
                yield key, "video"


def _transcribers(definition: Definition, work: Mapping[str, Coverage]) -> set[str]:
    """Return the keys of the steps from which a `detect_pii` may have had its words."""
    found, speech = set(), STEP_TYPES["transcribe"].reports
    for searcher in (key for key in work if definition.steps[key].type == "detect_pii"):
        before = definition.upstream[searcher]
        has_built_in = any(definition.steps[key].type == "transcribe" for key in before)
        for key in before:
            gave_words = any(kind in speech for kind, _ in work[key].reported)
            if gave_words or not has_built_in:
                found.add(key)
    return found


def _tracks_of(kind: str, reported: set[tuple[str, str]]) -> set[str]:
    """Return the tracks in which a kind is hidden: both, if nothing tells which."""
    if kind in _TRACK_OF_KIND:
        return {_TRACK_OF_KIND[kind]}
    return {track for its_kind, track in reported if its_kind == kind} or set(_TRACKS)


def _detector_of(step: Step) -> object:
    """Return a value that is equal for steps that look for the same things."""
    names = ("endpoint_id", "endpoint", "function", "params", "categories", "terms")
    looks_for = map(step.options.get, names)
    return step.type, *map(str, looks_for)


def _outside(spans: Iterable[Span], end_ms: int) -> list[Span]:
    """Return the parts of the file, from 0 to `end_ms`, that no span covers."""
    edges = [0, *(min(max(at, 0), end_ms) for span in merge_spans(spans) for at in span), end_ms]
    return merge_spans(zip(edges[::2], edges[1::2], strict=True))
