"""A lock between the processes of one machine, which ends with its holder."""

import fcntl
from pathlib import Path
from typing import IO


def try_flock(descriptor: int) -> bool:
    """Lock an open file or folder unless another process has, and return whether it is ours."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def try_lock(path: Path) -> IO[bytes] | None:
    """Take a lock unless another process has it. Closing the returned file gives it up."""
    file = path.open("ab")
    if try_flock(file.fileno()):
        return file
    file.close()
    return None
