"""Writes at a place in a file, and gives a span of one back to the disk."""

import errno
import mmap
import os
from contextlib import suppress
from pathlib import Path
from typing import IO

_PIECES_PER_WRITE = 1024  # IOV_MAX
_COPY_BYTES = 1 << 20


def write_at(descriptor: int, source: list[bytes] | IO[bytes], offset: int) -> None:
    """Write pieces, or all of a file."""
    if not isinstance(source, list):
        source.seek(0)
        while piece := source.read(_COPY_BYTES):
            write_at(descriptor, [piece], offset)
            offset += len(piece)
        return
    for first in range(0, len(source), _PIECES_PER_WRITE):
        pieces = source[first : first + _PIECES_PER_WRITE]
        if os.pwritev(descriptor, pieces, offset) < (size := sum(map(len, pieces))):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        offset += size


def free_blocks(path: Path, span: range) -> None:
    """Make a hole of the whole pages in a span, if the file is there and its system has holes."""
    if (punch := getattr(mmap, "MADV_REMOVE", None)) is None:
        return
    with suppress(OSError), path.open("r+b") as file:
        start = span.start + -span.start % mmap.PAGESIZE
        stop = min(span.stop, os.fstat(file.fileno()).st_size)
        if (size := stop - stop % mmap.PAGESIZE - start) > 0:
            with mmap.mmap(file.fileno(), size, offset=start) as pages:
                pages.madvise(punch)
