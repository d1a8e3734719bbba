"""What a step is given: the outputs of all that it needs, as reviews have corrected them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson
from sqlalchemy import bindparam, select

from fragline.definitions import Definition, Step
from fragline.definitions.predicates import (
    Predicate,
    evaluate,
    facts_of_file,
    leaves_by_namespace,
    thinned,
)
from fragline.errors import Refusal
from fragline.outputs import Output, merge_outputs, overlaps
from fragline.spans import Span
from fragline.validation import MAX_SAFE_INTEGER
from store.database import Reader
from store.database.schema import FileRow, reviews
from store.runs.model import load_run, steps_of
from store.runs.pipelines import definition_of_run
from store.runs.results import TaskOutput, outputs_in, sizes_in

MAX_REQUEST_BYTES = 16 << 20

_LATEST_KINDS = (
    select(reviews.c.kinds)
    .where(reviews.c.run_id == bindparam("run_id"), reviews.c.step_id == bindparam("step_id"))
    .order_by(reviews.c.id.desc())
    .limit(1)
)


def corrected_kinds(reader: Reader, run_id: str, review_step_id: str) -> list[str]:
    """Return the kinds of annotation that a review's own output replaces."""
    return reader.value(_LATEST_KINDS, run_id=run_id, step_id=review_step_id) or []


class Inputs:
    """`step_ids` has, by key, each step of the run that was not skipped."""

    def __init__(
        self,
        reader: Reader,
        run_id: str,
        definition: Definition,
        step_ids: Mapping[str, str],
        step: Step,
        window: Span | None,
    ) -> None:
        self._reader = reader
        self.step_ids = step_ids
        self._window = window
        self._byte_count = 0
        needed = definition.upstream[step.key] & step_ids.keys()
        self.upstream = [each for each in definition.steps.values() if each.key in needed]
        self._corrected: dict[str, set[str]] = {}  # by step key, the kinds that a review replaced
        for review in (each for each in self.upstream if each.type == "review"):
            kinds = corrected_kinds(reader, run_id, step_ids[review.key])
            for key in definition.upstream[review.key]:
                self._corrected.setdefault(key, set()).update(kinds)

    def all(self) -> dict[str, Output]:
        """Return the outputs by namespace, or raise `too_large` before they outgrow a request."""
        merged = {
            step.namespace: merge_outputs(self._counted(self._outputs(step)), step.traits.metadata)
            for step in self.upstream
        }
        return {namespace: output for namespace, output in merged.items() if output}

    def satisfy(self, predicate: Predicate, file: FileRow) -> bool:
        """Judge a filter's predicate, with a few outputs in memory at a time."""
        leaves = leaves_by_namespace(predicate)
        merged = {
            step.namespace: merge_outputs(
                thinned(self._outputs(step), leaves[step.namespace]), step.traits.metadata
            )
            for step in self.upstream
            if step.namespace in leaves
        }
        facts = facts_of_file(file.stream, file.camera, file.labels or {})
        return evaluate(predicate, {**merged, **facts})

    def sizes_read(self, predicate: Predicate, limit: int) -> list[int]:
        """Return the bytes of each output that `satisfy` reads, up to `limit` of each step's."""
        namespaces = leaves_by_namespace(predicate)
        return [
            size
            for step in self.upstream
            if step.namespace in namespaces
            for size in sizes_in(self._reader, self.step_ids[step.key], self._span(step), limit)
        ]

    def _span(self, step: Step) -> Span:
        start_ms, end_ms = self._window or (0, MAX_SAFE_INTEGER)
        return start_ms, end_ms + step.reach_ms

    def windows_of(self, step: Step) -> Iterator[tuple[TaskOutput, Output]]:
        """Yield each stored task and what counts of its output, a few in memory at a time."""
        corrected = self._corrected.get(step.key, ())
        for row in outputs_in(self._reader, self.step_ids[step.key], self._span(step)):
            kept = [
                each
                for each in row.output["annotations"]
                if each["kind"] not in corrected and self._is_inside(each, row)
            ]
            yield row, Output(metadata=row.output["metadata"], annotations=kept)

    def _counted(self, outputs: Iterable[Output]) -> Iterator[Output]:
        for output in outputs:
            self._byte_count += len(orjson.dumps(output["annotations"]))
            if self._byte_count > MAX_REQUEST_BYTES:
                raise Refusal("too_large")
            yield output

    def _outputs(self, step: Step) -> Iterator[Output]:
        for row, output in self.windows_of(step):
            kept = output["annotations"]
            # A later window that only reaches back into this one speaks for other media.
            if self._window is None or row.core_start_ms < self._window[1]:
                yield output
            elif kept:
                yield Output(metadata={}, annotations=kept)

    def _is_inside(self, annotation: dict[str, Any], source: TaskOutput) -> bool:
        if self._window is None:
            return True
        # One that starts where its own window ends stays with that, as the next does not wait.
        is_at_end = annotation["start_ms"] == source.end_ms == self._window[1]
        return is_at_end or overlaps(annotation, self._window)


def read_inputs(reader: Reader, run_id: str, step: Step, span: Span) -> Inputs:
    """Return the inputs of the step's task that covers this span."""
    run = load_run(reader, run_id)
    definition = definition_of_run(reader, run_id, run.pipeline_id, run.pipeline_version)
    ids = {row.key: row.id for row in steps_of(reader, run_id) if row.status != "skipped"}
    return Inputs(reader, run_id, definition, ids, step, span if step.shape else None)
