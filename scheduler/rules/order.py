"""Decides whether a file goes on from the one before, so that ordered steps carry their state."""

LONGEST_SEAM_MS = 5000

# A file that is still arriving, and has not said how long it is, may grow by this much.
_MOST_TO_COME_MS = 3_600_000


def follows(start_ms: int, earlier_end_ms: int) -> bool:
    return abs(start_ms - earlier_end_ms) <= LONGEST_SEAM_MS


def may_follow(start_ms: int, earlier_span: tuple[int, int], earlier_length_ms: int | None) -> bool:
    """Return whether a file may yet turn out to follow one that is still arriving."""
    if earlier_length_ms:
        return follows(start_ms, earlier_span[0] + earlier_length_ms)
    return -LONGEST_SEAM_MS <= start_ms - earlier_span[1] <= _MOST_TO_COME_MS
