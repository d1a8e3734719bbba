"""What a run must give: one step after another on the whole file, from the docs and no engine code.

Work's result is a hash of all that it was given, so a wrong or missing input shows downstream.
"""

import json
import zlib
from dataclasses import dataclass

from tests.support.boxes import AUDIO, VIDEO
from tests.system.simulation.plan import DECODED

FINISHED = ("succeeded", "failed", "skipped")
CORRECTION = {"kind": "mark", "start_ms": 0, "end_ms": 1500, "label": "corrected"}


@dataclass
class Window:
    start_ms: int
    core_start_ms: int
    end_ms: int
    status: str = ""  # `fatal` fails the run, and `blocked` waits for one that does
    output: dict | None = None


def result_of_work(key, start_ms, end_ms, media_ms, inputs, state=None):
    """`media_ms` is how much of the span's media it found."""
    key = key if state is None else [key, state]
    plain = {namespace: without_attempt(output) for namespace, output in inputs.items()}
    seen = zlib.crc32(json.dumps([key, start_ms, end_ms, media_ms, plain], sort_keys=True).encode())
    from_ms = start_ms + seen % (end_ms - start_ms)
    until_ms = from_ms + (seen >> 8) % (end_ms - from_ms)
    mark = {"kind": "mark", "start_ms": from_ms, "end_ms": until_ms, "label": str(seen)}
    return {"metadata": {"level": seen % 3, "seen": seen}, "annotations": [mark][: (seen >> 4) % 3]}


def state_left(output):
    """What ordered work returns as its state. Some returns none, and so passes the last one on."""
    seen = output["metadata"]["seen"]
    return {"state": seen} if seen % 5 else {}


def without_attempt(output):
    compared = ("level", "seen", "decision", "duration_ms")
    metadata = {name: value for name, value in output["metadata"].items() if name in compared}
    return {"metadata": metadata, "annotations": output["annotations"]}


def covered_ms(spans, start_ms, end_ms):
    return sum(max(0, min(end_ms, until) - max(start_ms, since)) for since, until in spans)


class Model:
    def __init__(self, plan, file):
        self._plan, self._file = plan, file
        self.windows, self.statuses = {}, {}
        for step in plan.steps:
            self.windows[step.key] = self._cut(step.shape)
            self._state, is_held_up = None, False
            for window in self.windows[step.key]:
                outcome = ("blocked", None) if is_held_up else self._outcome(step, window)
                window.status, window.output = outcome
                is_held_up = step.is_ordered and window.status == "blocked"
                if step.is_ordered and window.output:
                    self._state = state_left(window.output).get("state", self._state)
            self.statuses[step.key] = _step_status({w.status for w in self.windows[step.key]})

    @property
    def run_status(self):
        needed = {need for step in self._plan.steps for need in step.needs}
        if "fatal" in self.statuses.values():
            return "failed"
        leaves = [status for key, status in self.statuses.items() if key not in needed]
        return "filtered" if "skipped" in leaves else "succeeded"

    def awaited(self, step, window, need):
        """The windows of a step that it needs which must have finished first."""
        if not (step.shape and need.shape):
            return self.windows[need.key]
        start = "start_ms" if need.type == "endpoint" else "core_start_ms"
        return [
            each
            for each in self.windows[need.key]
            if getattr(each, start) < window.end_ms and each.end_ms > window.start_ms
        ]

    def _cut(self, shape):
        end_ms = self._file.duration_ms
        if shape is None:
            return [Window(0, 0, end_ms)]
        boundaries_ms = [spans[VIDEO][1] for spans in self._file.fragments]
        windows, cut_ms = [], 0
        while cut_ms < end_ms:
            start_ms = max((b for b in boundaries_ms if b <= cut_ms - shape[1]), default=0)
            until_ms = min((b for b in boundaries_ms if b >= cut_ms + shape[0]), default=end_ms)
            windows.append(Window(start_ms, cut_ms, until_ms))
            cut_ms = until_ms
        return windows

    def _outcome(self, step, window):
        verdicts = [self._verdict(step, window, self._plan.by_key[key]) for key in step.needs]
        is_cut_off = step.type != "join" and "skipped" in map(self.statuses.get, step.needs)
        if is_cut_off:
            return "skipped", None
        if "blocked" in verdicts:
            return "blocked", None
        if not (any if step.type == "join" else all)(each == "go" for each in verdicts):
            return "skipped", None
        match step.type:
            case "join":
                return "succeeded", None
            case "filter":
                return "succeeded" if self._passes(step, window) else "skipped", None
            case "review":
                return _of_review(step)
            case "probe":
                return "succeeded", {"metadata": {"duration_ms": window.end_ms}, "annotations": []}
        if self._plan.conduct(step, window.core_start_ms).is_doomed:
            return "failed" if step.continues else "fatal", None
        return "succeeded", self._work(step, window)

    def _verdict(self, step, window, need):
        if not (step.shape and need.shape):
            status = self.statuses[need.key]
            return {"succeeded": "go", "skipped": "stop"}.get(status, "blocked")
        awaited = self.awaited(step, window, need)
        # Until the file ends, the run goes on past a window that will fail it.
        if any(each.status not in (*FINISHED, "fatal") for each in awaited):
            return "blocked"
        on_core = [each for each in awaited if _core_overlaps(each, window.core_start_ms, window)]
        return "go" if any(each.status == "succeeded" for each in on_core) else "stop"

    def _work(self, step, window):
        is_decoded = step.type in DECODED
        start_ms = window.core_start_ms if is_decoded else window.start_ms
        tracks = (VIDEO,) if is_decoded else (VIDEO, AUDIO)
        spans = [each[t] for each in self._file.fragments for t in tracks if t in each]
        media_ms = covered_ms(spans, start_ms, window.end_ms)
        inputs = {} if is_decoded else self._inputs(step, window)
        return result_of_work(step.key, start_ms, window.end_ms, media_ms, inputs, self._state)

    def _passes(self, step, window):
        namespace, asked = step.judged
        output = self._inputs(step, window).get(namespace, {"metadata": {}, "annotations": []})
        return bool(output["metadata"].get("level") if asked == "level" else output["annotations"])

    def _inputs(self, step, window):
        upstream = self._upstream(step)
        reviews = [self._plan.by_key[key] for key in upstream if self.statuses[key] == "succeeded"]
        corrected = {k for r in reviews if r.decision == "correct" for k in self._upstream(r)}
        inputs = {}
        for key in upstream:
            for each in (each for each in self.windows[key] if each.output):
                marks = [] if key in corrected else each.output["annotations"]
                marks = [mark for mark in marks if _mark_overlaps(mark, window)]
                is_inside = _core_overlaps(each, window.start_ms, window)
                if is_inside or marks:
                    merged = inputs.setdefault(key, {"metadata": {}, "annotations": []})
                    merged["metadata"] |= each.output["metadata"] if is_inside else {}
                    merged["annotations"] += marks
        return inputs

    def _upstream(self, step):
        further = (self._upstream(self._plan.by_key[key]) for key in step.needs)
        return set(step.needs).union(*further)


def _core_overlaps(each, from_ms, window):
    return each.core_start_ms < window.end_ms and each.end_ms > from_ms


def _mark_overlaps(mark, window):
    last_ms = max(mark["start_ms"], mark["end_ms"] - 1)
    return mark["start_ms"] < window.end_ms and last_ms >= window.start_ms


def _of_review(step):
    if step.decision in ("reject", "fail"):
        return "skipped" if step.decision == "reject" else "fatal", None
    metadata = {"decision": "expired" if step.is_left_to_expire else "approved"}
    marks = [CORRECTION] if step.decision == "correct" else []
    return "succeeded", {"metadata": metadata, "annotations": marks}


def _step_status(statuses):
    for status in ("fatal", "blocked", "succeeded"):
        if status in statuses:
            return status
    return "fatal" if "failed" in statuses else "skipped"
