"""Fuzzing of the parsers that Fragline has of its own: `python -m tests.system.fuzz --help`.

A target is a module here. Its `seeds()` gives inputs to start from, and `WORDS` what to try
putting in them. Its `check(data)` says whether the parser accepted the input, and raises if a
promise was broken. If inputs have a structure, its `mutate(data, draw, change)` keeps to that.
"""

TARGETS = (
    "mp4",
    "splitter",
    "index",
    "mpegts",
    "unfinished",
    "telemetry",
    "headers",
    "cursors",
    "tokens",
)
