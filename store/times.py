"""Times of day as the API writes them."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache


@lru_cache(maxsize=16)  # all events of a transaction have one time
def iso_time(time_ms: int) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time_ms)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def iso_time_or_none(time_ms: int | None) -> str | None:
    return None if time_ms is None else iso_time(time_ms)
