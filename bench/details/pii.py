"""The CPU for each word in `detect_pii`, at 40,000 repeats of a hostile phrase and at 5,000.

Each phrase almost makes a number, an address or one of 256 terms. The least of 3 rounds counts.
"""

import sys
import time
import timeit

from stepruntime.steps.detect_pii.job import find_pii
from stepruntime.steps.detect_pii.tokens import Word

FEW, MANY, MOST_RATIO = 5000, 40_000, 2
_PHRASES = ("7", "one two five x", "a at", "a dot b @", "a dot com", "1 to", "9" * 5000)
_TERMS = [f"a at a {n}" for n in range(256)]


async def measure() -> None:
    ratios = {phrase: _each_s(phrase, MANY) / _each_s(phrase, FEW) for phrase in _PHRASES}
    for phrase, ratio in ratios.items():
        print(f"{phrase[:20]}: {ratio:.2f} times as much for each word")
    if max(ratios.values()) > MOST_RATIO:
        sys.exit(f"A word must cost at most {MOST_RATIO} times as much in the longer transcript.")


def _each_s(phrase: str, repeats: int) -> float:
    words = [Word(text, n * 400, n * 400 + 300) for n, text in enumerate(phrase.split() * repeats)]
    timer = timeit.Timer(
        lambda: find_pii(words, ("phone", "email", "card"), _TERMS, "en"), timer=time.thread_time
    )
    return min(timer.repeat(3, 1)) / repeats
