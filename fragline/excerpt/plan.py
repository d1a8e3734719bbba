"""What an excerpt is made of, and which pictures it needs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fragline.errors import FraglineError
from fragline.spans import Span


class NotCuttableError(FraglineError):
    """Only the whole recording shows the span."""


class Excerpt(NamedTuple):
    format: Literal["mp4", "ts"]
    span: Span  # of the recording
    parts: list[bytes | range]  # its own bytes, and those of the recording
    has_more: bool  # the recording goes on past it

    @property
    def byte_size(self) -> int:
        return sum(map(len, self.parts))


def needed_pictures(times_ms: Sequence[int], keyframes: Sequence[bool], span: Span) -> range:
    """Return the pictures, in decode order, that show a span and leave no hole after it."""
    starts = [number for number, is_keyframe in enumerate(keyframes) if is_keyframe]
    if not starts:
        raise NotCuttableError
    first = max((each for each in starts if times_ms[each] <= span[0]), default=starts[0])
    end = 1 + max((n for n in range(first, len(times_ms)) if times_ms[n] < span[1]), default=first)
    last_ms = max(times_ms[first:end])
    while end < len(times_ms) and times_ms[end] < last_ms:
        end += 1
    return range(first, end)
