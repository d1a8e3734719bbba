"""Earlier releases, and how to run their code."""

import io
import subprocess
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

# Add each release's commit. What it stored must open, and what it offered must stay.
RELEASED_COMMITS = ["6c68768"]

_PACKAGES = ("api", "fragline", "ingest", "scheduler", "stepruntime", "store", "windower")


def is_in_clone(commit):
    """A shallow clone has no history."""
    command = ["git", "-C", ROOT, "cat-file", "-e", f"{commit}^{{commit}}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def unpack(commit, folder):
    """Gives the variables under which a process and its children run that code."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, *_PACKAGES])
    with tarfile.open(fileobj=io.BytesIO(archive)) as packages:
        packages.extractall(folder, filter="data")
    return {"PYTHONPATH": f"{folder}:{ROOT}"}
