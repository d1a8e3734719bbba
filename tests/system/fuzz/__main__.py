"""Fuzzes each target in a process of its own, one after another, and says how that went."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.system.fuzz import TARGETS

ROOT = Path(__file__).resolve().parents[3]
FOLDER = ROOT / "build" / "fuzz"


def fuzz(target, cpu_s):
    """Says whether nothing was found."""
    folder = FOLDER / target
    folder.mkdir(parents=True, exist_ok=True)
    figures_path, log_path = folder / "figures.json", folder / "log"
    figures_path.unlink(missing_ok=True)
    command = (sys.executable, "-m", "tests.system.fuzz.engine", target, str(cpu_s), folder)
    with log_path.open("w") as log_file:
        status = subprocess.run(command, cwd=ROOT, stdout=log_file, stderr=log_file).returncode
    log = log_path.read_text(errors="replace")
    if status or not figures_path.exists():
        print(*log.splitlines()[-40:], f"{target}: FAILED. See {log_path}", sep="\n", flush=True)
        return False
    figures = json.loads(figures_path.read_text())
    figures["edges"] = re.findall(r" cov: (\d+) ", log)[-1]
    summary = (
        "{inputs:,} inputs in {cpu_s:.0f} CPU s, {accepted:,} accepted, {edges} edges, "
        "slowest {slowest_ms:.0f} ms, peak {peak_mib} MiB, {grown_blocks:+} blocks of memory"
    )
    print(f"{target}: {summary.format(**figures)}", flush=True)
    return True


def main():
    parser = argparse.ArgumentParser("python -m tests.system.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU for each (600)")
    given = parser.parse_args()
    if unknown := set(given.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    verdicts = [fuzz(target, given.seconds) for target in given.targets or TARGETS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
