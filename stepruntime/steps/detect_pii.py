"""`detect_pii`: where in a transcript something private is said."""

from collections.abc import Iterator
from typing import Any

from fragline.errors import Refusal
from fragline.outputs import Output, validate_output
from stepruntime.errors import StepError
from stepruntime.messages import PiiJob, Spoken
from stepruntime.pii import Word, find_pii
from stepruntime.source import Worker

_LONGEST_WORD_MS = 2000
_LONGEST_TEXT = 1000


def detect_pii(job: PiiJob, worker: Worker) -> Output:
    with worker.busy():
        found = {
            (each["start_ms"], each["end_ms"], each["label"]): each
            for spoken in job.transcripts
            for each in _matches(job, spoken)
        }
    matches = [found[key] for key in sorted(found)]
    try:
        return validate_output({"metadata": {"match_count": len(matches)}, "annotations": matches})
    except Refusal as error:
        message = f"The {len(matches)} matches do not fit in one output. Use fewer terms."
        raise StepError("output_too_large", message) from error


def _matches(job: PiiJob, spoken: Spoken) -> Iterator[dict[str, Any]]:
    words = [Word(*each) for each in spoken.words]
    for category, first, last in find_pii(words, job.categories, job.terms, spoken.language):
        matched = words[first : last + 1]
        start_ms, end_ms = matched[0].start_ms, max(word.end_ms for word in matched)
        # A word that was clipped to its window goes on in the next, as far as its neighbour.
        if start_ms in spoken.seams_ms:
            before_ms = words[first - 1].end_ms if first else 0
            start_ms = min(start_ms, max(before_ms, start_ms - _LONGEST_WORD_MS // 2))
        if end_ms in spoken.seams_ms:
            after_ms = [word.start_ms for word in words[last + 1 : last + 2]]
            end_ms = max(end_ms, min([*after_ms, end_ms + _LONGEST_WORD_MS // 2]))
        text = " ".join(word.text for word in matched)[:_LONGEST_TEXT]
        span = {"start_ms": start_ms, "end_ms": end_ms}
        yield {"kind": "pii.spoken", **span, "label": category, "text": text}
