from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from fragline.spans import merge_spans
from stepruntime.process.protocol import PiiJob, Spoken
from stepruntime.steps.detect_pii.job import detect_pii


@pytest.mark.parametrize(
    ("said", "muted_words"),
    [
        ("it is 4 5 3 9 1 4 8 ate oh free fort 3 6 4 6 7 1 2 thanks", [(2, 20)]),
        ("it is 4 5 3 9 1 4 8 8 hate old three-ish fort six-a 6 4 6 7 thanks", [(2, 19)]),
        ("it is 4 1 5 fine fight file 0 1 3 2 thanks", [(2, 12)]),
        ("415-555-0132 " + "la " * 12 + "415-555-0199", [(0, 1), (13, 14)]),
    ],
)
def test_a_short_gap_between_dictated_digits_is_muted_too(said, muted_words):
    words = [(text, n * 400, n * 400 + 400) for n, text in enumerate(said.split())]
    job = PiiJob([Spoken(words, set(), "en")], ["card", "phone"], [], 60_000)
    found = detect_pii(job, SimpleNamespace(busy=nullcontext))["annotations"]
    spans = merge_spans((each["start_ms"] // 400, each["end_ms"] // 400) for each in found)
    assert spans == muted_words
