"""Copies of rows that SQLite leaves in the unused middle of its pages.

`secure_delete` zeroes a row where it lies. But when SQLite evens out neighbouring pages, it leaves
the rows that it moved where they were as well, between a page's cell pointers and its cells. Only
VACUUM clears that slack, and it stops all writes while it rewrites the whole database. So the slack
is zeroed here, in the file: https://sqlite.org/fileformat2.html#b_tree_pages. SQLite never reads
it, and no other byte is written.
"""

import os
import struct
from collections.abc import Iterable

from store.disk.durability import sync_to_drive

_TABLE_LEAF = 0x0D
_LEAF_HEADER = struct.Struct(">BxxHHx")  # its kind, its cell count, and where its cells start
_SCAN_BYTES = 1 << 20
# An overflow page begins with a page number, which from here on could pass for a leaf's kind.
MAX_PAGES = _TABLE_LEAF << 24


def used_slack(page: bytes) -> range:
    """The slack of a page of rows, if anything is in it."""
    kind, cell_count, cells_start = _LEAF_HEADER.unpack_from(page)
    start, end = _LEAF_HEADER.size + 2 * cell_count, cells_start or 1 << 16
    if kind != _TABLE_LEAF or not start < end <= len(page):
        return range(0)
    return range(0) if page[start:end] == bytes(end - start) else range(start, end)


def pages_with_slack(descriptor: int, page_bytes: int) -> list[int]:
    """Their offsets. It needs no lock, as `zero_slack` looks again."""
    found, offset = [], 0
    while chunk := os.pread(descriptor, _SCAN_BYTES, offset):
        for start in range(0, len(chunk) - page_bytes + 1, page_bytes):
            if chunk[start] == _TABLE_LEAF and used_slack(chunk[start : start + page_bytes]):
                found.append(offset + start)
        offset += _SCAN_BYTES
    return found


def zero_slack(descriptor: int, page_bytes: int, offsets: Iterable[int]) -> None:
    """The caller holds the write lock and the log is empty, so nothing else writes to the file."""
    for offset in offsets:
        page = os.pread(descriptor, page_bytes, offset)
        if len(page) == page_bytes and (slack := used_slack(page)):
            os.pwrite(descriptor, bytes(len(slack)), offset + slack.start)
    sync_to_drive(descriptor)
