"""The programs that Fragline is measured beside. `make bench-peers` installs them."""

import shutil
from pathlib import Path

from bench.harness.media import FOLDER

PEERS = FOLDER / "peers"


def program(name: str) -> Path | None:
    found = shutil.which(name, path=PEERS) or shutil.which(name)
    return Path(found) if found else None
