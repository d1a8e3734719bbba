"""Spans of time, each from its start up to its end."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

Span = tuple[int, int]


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the same time as spans that are in order, apart and not empty."""
    apart: list[Span] = []
    for start_ms, end_ms in sorted(spans):
        if apart and start_ms <= apart[-1][1]:
            apart[-1] = (apart[-1][0], max(apart[-1][1], end_ms))
        elif end_ms > start_ms:
            apart.append((start_ms, end_ms))
    return apart


def overlap(first: Span, second: Span) -> Span | None:
    start_ms, end_ms = max(first[0], second[0]), min(first[1], second[1])
    return (start_ms, end_ms) if start_ms < end_ms else None


def without(spans: Iterable[Span], others: Iterable[Span]) -> list[Span]:
    """Return the time of the spans that none of the others has, in order."""
    taken, left = merge_spans(others), list[Span]()
    for start_ms, end_ms in merge_spans(spans):
        number = bisect_right(taken, start_ms, key=lambda each: each[1])
        while number < len(taken) and taken[number][0] < end_ms:
            left.append((start_ms, taken[number][0]))
            start_ms, number = taken[number][1], number + 1
        left.append((start_ms, end_ms))
    return [span for span in left if span[0] < span[1]]


def touches(span: Span, merged: Sequence[Span]) -> bool:
    """Return whether the span shares any time with those from `merge_spans`."""
    first = bisect_right(merged, span[0], key=lambda each: each[1])
    return first < len(merged) and merged[first][0] < span[1]
