"""In a decoder process: turns the matches in a file's transcripts into annotations."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

from fragline.errors import Refusal
from fragline.outputs import Output, validate_output
from stepruntime.decode.source import ParentChannel
from stepruntime.errors import StepError
from stepruntime.process.protocol import PiiJob, Spoken
from stepruntime.steps.detect_pii.emails import find_emails
from stepruntime.steps.detect_pii.numbers import MAX_GARBLED_MS, find_numbers
from stepruntime.steps.detect_pii.terms import find_terms
from stepruntime.steps.detect_pii.tokens import Match, Word, tokenize

_LONGEST_TEXT = 1000


def detect_pii(job: PiiJob, parent: ParentChannel) -> Output:
    with parent.busy():
        found = {
            (each["start_ms"], each["end_ms"], each["label"]): each
            for spoken in job.transcripts
            for each in _matches(job, spoken)
        }
    matches = [found[key] for key in sorted(found)]
    numbers = [each for each in matches if each["label"] in ("card", "phone")]
    for first, second in pairwise(numbers):  # which may be one, with its middle misheard
        if 0 < second["start_ms"] - first["end_ms"] <= MAX_GARBLED_MS:
            first["end_ms"] = second["start_ms"]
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
        # A word clipped to its window has its middle there, so it lost no more than is left.
        if start_ms in spoken.seams_ms:
            start_ms = max(0, start_ms - (matched[0].end_ms - start_ms))
        if end_ms in spoken.seams_ms:
            end_ms = min(job.end_ms, end_ms + (end_ms - matched[-1].start_ms))
        text = " ".join(word.text for word in matched)[:_LONGEST_TEXT]
        span = {"start_ms": start_ms, "end_ms": end_ms}
        yield {"kind": "pii.spoken", **span, "label": category, "text": text}


def find_pii(
    words: Sequence[Word], categories: Collection[str], terms: Sequence[str], language: str | None
) -> list[Match]:
    """Return the matches by their first word. Those of different categories may overlap."""
    # A miss leaks and a false hit only mutes, so what is in doubt matches.
    tokens = tokenize(words)
    matches = set(find_terms(tokens, terms))
    if "email" in categories:
        matches.update(find_emails(tokens))
    if "phone" in categories or "card" in categories:
        matches.update(find_numbers(words, tokens, categories, language or "en"))
    return sorted(matches, key=lambda match: (match.first, match.last, match.category))
