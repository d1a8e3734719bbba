"""The one rule for pauses between attempts. No I/O."""


def backoff(first: float, longest: float, failure_count: int, jitter: float = 0.5) -> float:
    """Return a pause that doubles with each failure. `jitter`, from 0 to 1, adds ±25%."""
    return min(first * (1 << min(failure_count - 1, 40)), longest) * (0.75 + jitter / 2)
