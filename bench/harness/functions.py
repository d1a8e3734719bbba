"""The steps file of the benchmarks."""

import random
from typing import Any

import fragline

WORDS = [f"word{number}" for number in range(1000)]


@fragline.step
def look(work: fragline.Work) -> dict[str, Any]:
    return {"metadata": {"shapes": [frame.array.shape for frame in work.frames]}}


@fragline.step
def find(work: fragline.Work) -> dict[str, Any]:
    """Report `count` annotations. One in 1000 is an impact, and one in 10 has ten words."""
    window, draws = work.request["window"], random.Random(work.request["idempotency_key"])
    assert window
    found = []
    for _ in range(work.params["count"]):
        at_ms = draws.randrange(window["start_ms"], window["end_ms"])
        kind = "impact" if draws.random() < 0.001 else draws.choice(("person", "car", "sign"))
        text = {"text": " ".join(draws.sample(WORDS, 10))} if draws.random() < 0.1 else {}
        about = {"label": draws.choice(("near", "far")), "confidence": draws.random(), **text}
        found.append({"kind": kind, "start_ms": at_ms, "end_ms": at_ms, **about})
    return {"annotations": found}
