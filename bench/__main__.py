"""`python -m bench [NAME ...]`"""

import argparse
import asyncio
import os
import platform
from inspect import cleandoc

from bench import (
    backlog,
    callbacks,
    dashboard,
    frames,
    import_time,
    ingest,
    latency,
    memory,
    redaction,
    transcription,
    uploader,
    workers,
)
from bench.rows import Row, table

BENCHMARKS = {
    "frames": frames,
    "ingest": ingest,
    "memory": memory,
    "latency": latency,
    "uploader": uploader,
    "backlog": backlog,
    "callbacks": callbacks,
    "workers": workers,
    "import_time": import_time,
    "redaction": redaction,
    "transcription": transcription,
    "dashboard": dashboard,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(BENCHMARKS)}")
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - BENCHMARKS.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    rows: list[Row] = []
    for name in names:
        print(f"\n== {name}\n{cleandoc(BENCHMARKS[name].__doc__ or '')}\n", flush=True)
        rows += asyncio.run(BENCHMARKS[name].measure()) or ()
    if rows:
        print(f"\n{table(rows)}")


main()
