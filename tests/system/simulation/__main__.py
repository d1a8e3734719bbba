"""Runs seeds of the simulation, and prints each that breaks a promise."""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from stepruntime.process.cores import core_count
from tests.system.simulation.simulate import simulate


def _without_trace(seed):
    return simulate(seed)._replace(trace=[])


def main():
    parser = argparse.ArgumentParser("python -m tests.system.simulation", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed (0)")
    parser.add_argument("--count", type=int, default=10_000, help="of seeds (10000)")
    parser.add_argument("--jobs", type=int, default=core_count(), help="processes (the cores)")
    parser.add_argument("--trace", type=int, metavar="SEED", help="print all that one seed does")
    asked = parser.parse_args()
    if asked.trace is not None:
        verdict = simulate(asked.trace)
        print(*verdict.trace, sep="\n")
        return bool(verdict.violations)
    gc.freeze()
    gc.set_threshold(20_000)
    started_s, failed, totals = time.monotonic(), [], Counter()
    seeds = range(asked.first, asked.first + asked.count)
    with ProcessPoolExecutor(asked.jobs) as pool:
        for seed, violations, counts, _ in pool.map(_without_trace, seeds, chunksize=10):
            totals.update(counts)
            if violations:
                failed.append(seed)
                print(f"Seed {seed} breaks: {violations[0]}", flush=True)
    print(", ".join(f"{name}: {count}" for name, count in sorted(totals.items())))
    took_s = time.monotonic() - started_s
    print(f"{len(seeds) - len(failed)} of {len(seeds)} seeds passed in {took_s:.0f} s.")
    if failed:
        print(f'See one with: make simulate ARGS="--trace {failed[0]}"')
    return bool(failed)


if __name__ == "__main__":
    if os.environ.get("PYTHONHASHSEED") != "0":  # or the order within sets would differ each time
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    sys.exit(main())
