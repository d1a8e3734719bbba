"""What a step is given: the outputs of all that it needs, as reviews have corrected them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import orjson
from sqlalchemy import bindparam, select

from fragline.definitions import Definition, Step
from fragline.errors import Refusal
from fragline.outputs import Output, Span, merge_outputs, overlaps
from fragline.validation import MAX_SAFE_INTEGER
from store.database import Reader, Record
from store.results import outputs_in
from store.tables import reviews

MAX_REQUEST_BYTES = 16 << 20

_LATEST_KINDS = (
    select(reviews.c.kinds)
    .where(reviews.c.run_id == bindparam("run_id"), reviews.c.step_id == bindparam("step_id"))
    .order_by(reviews.c.id.desc())
    .limit(1)
)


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
        self._step_ids = step_ids
        self._window = window
        self._byte_count = 0
        needed = definition.upstream[step.key] & step_ids.keys()
        self.upstream = [each for each in definition.steps.values() if each.key in needed]
        self._corrected: dict[str, set[str]] = {}  # by step key, the kinds that a review replaced
        for review in (each for each in self.upstream if each.type == "review"):
            kinds = reader.value(_LATEST_KINDS, run_id=run_id, step_id=step_ids[review.key])
            for key in definition.upstream[review.key]:
                self._corrected.setdefault(key, set()).update(kinds or ())

    def all(self) -> dict[str, Output]:
        """Raises `too_large` before it holds much more than a request may."""
        return self._by_namespace(self.upstream, None)

    def some(self, namespaces: Collection[str], annotation_limit: int) -> dict[str, Output]:
        wanted = [each for each in self.upstream if each.namespace in namespaces]
        return self._by_namespace(wanted, annotation_limit)

    def _by_namespace(self, steps: Sequence[Step], limit: int | None) -> dict[str, Output]:
        merged = {s.namespace: merge_outputs(self._outputs(s, limit), None, limit) for s in steps}
        return {namespace: output for namespace, output in merged.items() if output}

    def windows_of(self, step: Step) -> Iterator[tuple[Record, Output]]:
        """Each stored task and what counts of its output, a few in memory at a time."""
        start_ms, end_ms = self._window or (0, MAX_SAFE_INTEGER)
        corrected, span = self._corrected.get(step.key, ()), (start_ms, end_ms + step.reach_ms)
        for row in outputs_in(self._reader, self._step_ids[step.key], span):
            kept = [
                each
                for each in row.output["annotations"]
                if each["kind"] not in corrected and self._is_inside(each, row)
            ]
            yield row, Output(metadata=row.output["metadata"], annotations=kept)

    def _outputs(self, step: Step, limit: int | None) -> Iterator[Output]:
        for row, output in self.windows_of(step):
            kept = output["annotations"]
            self._byte_count += len(orjson.dumps(kept)) if limit is None else 0
            if self._byte_count > MAX_REQUEST_BYTES:
                raise Refusal("too_large")
            # A later window that only reaches back into this one speaks for other media.
            if self._window is None or row.core_start_ms < self._window[1]:
                yield output
            elif kept:
                yield Output(metadata={}, annotations=kept)

    def _is_inside(self, annotation: dict[str, Any], source: Record) -> bool:
        if self._window is None:
            return True
        # One that starts where its own window ends stays with that, as the next does not wait.
        is_at_end = annotation["start_ms"] == source.end_ms == self._window[1]
        return is_at_end or overlaps(annotation, self._window)
