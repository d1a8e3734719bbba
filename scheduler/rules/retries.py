"""Decides how often a task is tried, and after what delay."""

from fragline.backoff import backoff

EXPIRIES_PER_ATTEMPT = 3
LONGEST_RETRY_DELAY_MS = 600_000


def retry_delay_ms(base_ms: int, failure_count: int, jitter: float) -> int:
    return round(backoff(base_ms, LONGEST_RETRY_DELAY_MS, failure_count, jitter))
