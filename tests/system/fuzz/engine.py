"""Runs one target under atheris, with caps on time and memory.

Time is the process's CPU time, so a busy machine neither shortens a run nor fakes a hang.
"""

import gc
import hashlib
import importlib
import json
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

import atheris

INPUT_CPU_S = 10  # code runs several times slower while its branches are counted
RESIDENT_MIB = 768
ADDRESS_SPACE_BYTES = 4 << 30  # stops one huge allocation before the resident size is next read
# A leak of one object for every tenth input passes this in any full run. Caches do not.
GROWN_BLOCKS = 5000
_WARM_UP_SHARE = 0.2
_INSTRUMENTED = ["api", "fragline", "ingest", "store"]
# atheris never frees what a comparison returns, and in a query that is a whole expression.
_OF_QUERIES = ["store.paging"]


class Run:
    def __init__(self, check, cpu_s, folder):
        self._check, self._cpu_s, self._folder = check, cpu_s, folder
        self._started_s = time.process_time()
        self._inputs = self._accepted = self._slowest_s = 0
        self._warm_blocks = None

    def take(self, data):
        before_s = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, INPUT_CPU_S)
        self._accepted += self._check(data)
        signal.setitimer(signal.ITIMER_PROF, 0)
        now_s = time.process_time()
        self._inputs += 1
        self._slowest_s = max(self._slowest_s, now_s - before_s)
        used_s = now_s - self._started_s
        if self._warm_blocks is None and used_s >= self._cpu_s * _WARM_UP_SHARE:
            self._warm_blocks = _live_blocks()
        if used_s >= self._cpu_s:
            self._finish(used_s)

    def _finish(self, used_s):
        grown_blocks = _live_blocks() - self._warm_blocks
        if grown_blocks > GROWN_BLOCKS:
            raise MemoryError(f"{grown_blocks} more blocks are in use than after the warm-up")
        figures = {
            "inputs": self._inputs,
            "accepted": self._accepted,
            "cpu_s": used_s,
            "slowest_ms": self._slowest_s * 1000,
            "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
            "grown_blocks": grown_blocks,
        }
        (self._folder / "figures.json").write_text(json.dumps(figures))
        os._exit(0)  # libFuzzer offers no way to end a run from inside it


def _live_blocks():
    gc.collect()
    return sys.getallocatedblocks()


def _on_slow_input(*_):
    raise TimeoutError(f"one input took over {INPUT_CPU_S} s of CPU")


def _options(seeds, words, folder):
    corpus, findings, words_path = folder / "corpus", folder / "findings", folder / "words"
    corpus.mkdir(exist_ok=True)
    findings.mkdir(exist_ok=True)
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
    words_path.write_text("".join(f'"{word}"\n' for word in escaped))
    return [
        f"-dict={words_path}",
        f"-artifact_prefix={findings}/",
        f"-max_len={max(1024, 2 * max(map(len, seeds)))}",
        "-len_control=0",
        f"-rss_limit_mb={RESIDENT_MIB}",
        "-timeout=3600",  # of the wall clock, for a hang that no Python handler can interrupt
        "-report_slow_units=3600",
        str(corpus),
    ]


def main(name, cpu_s, folder):
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE_BYTES, ADDRESS_SPACE_BYTES))
    signal.signal(signal.SIGPROF, _on_slow_input)
    with atheris.instrument_imports(include=_INSTRUMENTED, exclude=_OF_QUERIES):
        target = importlib.import_module(f"tests.system.fuzz.{name}")
    seeds = target.seeds()
    options = _options(seeds, target.WORDS, Path(folder))
    run = Run(target.check, float(cpu_s), Path(folder))
    atheris.Setup([sys.argv[0], *options], run.take, custom_mutator=_mutator(target, seeds))
    atheris.Fuzz()


def _mutator(target, seeds):
    def change(part):
        return atheris.Mutate(part, len(part) + 64)

    def mutator(data, most_bytes, seed):
        draw = random.Random(seed)
        # libFuzzer drops seeds that take the same branches, though C code tells them apart.
        data = draw.choice(seeds) if draw.random() < 0.2 else data
        changed = target.mutate(data, draw, change) if hasattr(target, "mutate") else change(data)
        return changed[:most_bytes]

    return mutator


if __name__ == "__main__":
    main(*sys.argv[1:])
