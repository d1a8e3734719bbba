"""An excerpt as a file to upload. It is read from the recording, and never written anywhere."""

import io
import os
from bisect import bisect_right
from functools import partial
from itertools import accumulate
from typing import Any

from fragline.errors import Refusal
from fragline.excerpt import mp4, mpegts
from fragline.excerpt.plan import Excerpt, NotCuttableError
from fragline.mp4.layout import begins_mp4
from fragline.mpegts.packets import SNIFFED_BYTES, stride_of
from fragline.spans import Span
from fragline.upload.local_file import SAMPLE_BYTES, OverwrittenError, read_at


def excerpt_of(descriptor: int, span: Span) -> Excerpt:
    read, byte_count = partial(read_at, descriptor), os.fstat(descriptor).st_size
    head = read(0, SNIFFED_BYTES)
    try:
        if begins_mp4(head):
            return mp4.excerpt_of(read, byte_count, span)
        if stride := stride_of(head):
            return mpegts.excerpt_of(read, byte_count, stride, span)
    except Refusal as refusal:
        raise NotCuttableError from refusal
    raise NotCuttableError


class ExcerptReader(io.RawIOBase):
    def __init__(self, descriptor: int, excerpt: Excerpt) -> None:
        self._descriptor, self._parts = descriptor, excerpt.parts
        self._starts = list(accumulate(map(len, excerpt.parts), initial=0))
        self._position = 0
        # A camera writes a new recording from the start, so the first picture shows if it has.
        self._first = next(
            (part[: SAMPLE_BYTES // 16] for part in self._parts if isinstance(part, range)),
            range(0),
        )
        self._sample = self._read(self._first)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._starts[-1])[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = 0
        while count < len(buffer) and self._position < self._starts[-1]:
            number = bisect_right(self._starts, self._position) - 1
            part = self._parts[number][self._position - self._starts[number] :][
                : len(buffer) - count
            ]
            buffer[count : count + len(part)] = (
                self._read(part) if isinstance(part, range) else part
            )
            self._position, count = self._position + len(part), count + len(part)
        if self._read(self._first) != self._sample:
            raise OverwrittenError("The recording was written over while it was being read.")
        return count

    def _read(self, span: range) -> bytes:
        if len(data := read_at(self._descriptor, span.start, len(span))) < len(span):
            raise OverwrittenError("The recording was cut short while it was being read.")
        return data
