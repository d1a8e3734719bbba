"""What importing the client adds to the start of Python. `import fragline` may add 0.3 s.

Each statement runs in a new interpreter, with its bytecode compiled. Peer: one that imports
nothing. Medians of 15 rounds that alternate, by the clock on the wall.
"""

import asyncio
import os
import subprocess
import sys
import time
from statistics import median

ROUNDS = 15
LIMIT_S = 0.3
_STATEMENTS = ("import fragline", "from fragline import Client", "import aiohttp")


async def measure() -> None:
    await asyncio.to_thread(_round)  # compiles, and fills the page cache
    rounds = [await asyncio.to_thread(_round) for _ in range(ROUNDS)]
    bare_s, *times_s = map(median, zip(*rounds, strict=True))
    print(f"Python starts in {bare_s:.3f} s.")
    for statement, time_s in zip(_STATEMENTS, times_s, strict=True):
        print(f"{statement} adds {time_s - bare_s:.3f} s")
    if times_s[0] - bare_s >= LIMIT_S:
        sys.exit(f"{_STATEMENTS[0]} must add less than {LIMIT_S} s.")


def _round() -> list[float]:
    return [_run_s(statement) for statement in ("pass", *_STATEMENTS)]


def _run_s(statement: str) -> float:
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    started_s = time.perf_counter()
    subprocess.run([sys.executable, "-c", statement], env=variables, check=True)
    return time.perf_counter() - started_s
