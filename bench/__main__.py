"""`python -m bench [NAME ...]`"""

import argparse
import asyncio
import os
import platform
from dataclasses import asdict
from importlib import import_module
from inspect import cleandoc
from pathlib import Path

import orjson

from bench.harness.chart import chart
from bench.harness.media import FOLDER, footage
from bench.harness.rows import Row, table

IN_THE_TABLE = (
    "ingest",
    "latency",
    "windows",
    "last_result",
    "frames",
    "scenes",
    "streams",
    "cluster_cpu",
    "footprint",
    "scale",
    "recordings",
    "telemetry",
    "clips",
    "python_step",
    "findings",
    "faces_and_text",
)
OTHERS = (
    "memory",
    "uploader",
    "cluster_latency",
    "backlog",
    "callbacks",
    "workers",
    "redaction",
    "faces",
    "plates",
    "transcription",
    "pii",
    "dashboard",
    "import_time",
)
_ROOT = Path(__file__).parent
_SAVED = FOLDER / "rows"


def _measure(name: str) -> list[Row]:
    (path,) = (each for each in _ROOT.rglob(f"{name}.py") if each.parent.name != "harness")
    module = import_module(".".join(path.relative_to(_ROOT.parent).with_suffix("").parts))
    print(f"\n== {name}\n{cleandoc(module.__doc__ or '')}\n", flush=True)
    rows: list[Row] = asyncio.run(module.measure()) or []
    if rows:
        _SAVED.mkdir(parents=True, exist_ok=True)
        (_SAVED / f"{name}.json").write_bytes(orjson.dumps([*map(asdict, rows)]))
    return rows


def _last_measured(name: str) -> list[Row]:
    path = _SAVED / f"{name}.json"
    return [Row(**each) for each in orjson.loads(path.read_bytes())] if path.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench")
    known = f"by default {', '.join(IN_THE_TABLE)}; or any of {', '.join(OTHERS)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=known)
    parser.add_argument("--last", action="store_true", help="show the last figures of each")
    asked = parser.parse_args()
    names = asked.names or IN_THE_TABLE
    if unknown := set(names) - {*IN_THE_TABLE, *OTHERS}:
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(f"Footage: {footage()}")
    if rows := [
        row for name in names for row in (_last_measured if asked.last else _measure)(name)
    ]:
        (drawn := FOLDER / "performance.svg").write_text(chart(rows))
        print(f"\n{table(rows)}\n\nThe chart is {drawn}")


main()
