"""What each format's reader is given, and what it gives back."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate
from typing import Any

from cachetools import TTLCache

from fragline.mp4.movie import Movie
from fragline.mp4.verify import SampleGroup
from store.database.schema import FileRow
from store.files.byte_streams import is_open
from store.files.fragments import FileWarning, PackedRun
from store.media.content import lead_of_parts, read_parts
from store.store import Store
from store.telemetry.findings import Findings

_LONGEST_TAIL_BYTES = 4 << 20
# By file and size. Reading one back would rehash its whole part. This saves a fifth of the CPU.
_tails = TTLCache[tuple[str, int], list[bytes]](
    32 << 20, 10, getsizeof=lambda tail: sum(map(len, tail)) + 1024
)


class Content:
    """A recording's own bytes, as far as they are stored."""

    def __init__(self, store: Store, file: FileRow, recent: Sequence[bytes] = ()) -> None:
        self.store, self.file = store, file
        self.size = file.part_bytes
        self.is_all = not is_open(file)
        self.lead = lead_of_parts(file)
        # The last bytes, which their receiver still has in memory.
        self._tail_key = (file.id, self.size - sum(map(len, recent)))
        self._recent = [*_tails.get(self._tail_key, ()), *recent]
        first_offset = self.size - sum(map(len, self._recent))
        self._offsets = list(accumulate(map(len, self._recent), initial=first_offset))

    async def read(self, offset: int, count: int) -> bytes:
        end, offsets = min(offset + count, self.size), self._offsets
        chunks: list[bytes | memoryview] = []
        if stored := range(offset + self.lead, min(end, offsets[0]) + self.lead):
            chunks += [each async for each in read_parts(self.store.media, self.file.id, stored)]
        for number in range(max(0, bisect_right(offsets, offset) - 1), bisect_left(offsets, end)):
            at = offsets[number]
            chunks.append(memoryview(self._recent[number])[max(0, offset - at) : end - at])
        return b"".join(chunks)

    async def keep_from(self, offset: int) -> None:
        """Keep the bytes from there at hand, as the step after the next part reads them again."""
        _tails.pop(self._tail_key, None)
        if not self.is_all and self.size - offset <= _LONGEST_TAIL_BYTES:
            # Whole chunks are kept as they are, which spares a copy of a megabyte.
            first = min(bisect_left(self._offsets, offset), len(self._recent))
            head = await self.read(offset, max(0, self._offsets[first] - offset))
            _tails[self.file.id, self.size] = [head, *self._recent[first:]]


@dataclass
class Found:
    """What one step found for one camera."""

    groups: list[SampleGroup] = field(default_factory=list)  # which stay among the parts
    packed_runs: list[list[PackedRun]] = field(default_factory=list)  # of each of those
    bodies: list[list[bytes]] = field(default_factory=list)  # new fragments, each in chunks
    warnings: list[FileWarning] = field(default_factory=list)


@dataclass
class Step:
    """One commit's worth of progress."""

    state: dict[str, Any]
    found: list[Found] = field(default_factory=list)  # by camera
    movies: list[Movie] = field(default_factory=list)  # by camera, in the step that finds them
    zero_s: Fraction | None = None
    has_more: bool = False
    first_movie: Movie | None = None  # of an ordinary MP4 whose samples were read
    findings: Findings = field(default_factory=Findings)


def to_convert() -> Step:
    return Step({"format": "other"})
