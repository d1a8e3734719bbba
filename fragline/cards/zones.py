"""Time zones, and the hour that daylight saving repeats."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from fragline.cards.names import Named
from fragline.errors import FraglineError

_OFFSET = re.compile(r"([+-])(0\d|1[0-4]):([0-5]\d)", re.A)


def zone_of(name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(name):
        sign = int(f"{offset[1]}1")
        return timezone(sign * timedelta(hours=int(offset[2]), minutes=int(offset[3])))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        advice = "Give a name such as Europe/Berlin, or an offset such as +01:00"
        raise FraglineError(f"{name!r} is no time zone. {advice}.") from None


def readings_of(local: datetime, zone: tzinfo) -> list[datetime]:
    """Return the moments at which a clock in that zone showed this. The repeated hour has two."""
    first, second = (local.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    return [first, second] if second.timestamp() > first.timestamp() else [first]


def fold_of(named: Named, others: Sequence[Named], zone: tzinfo) -> int | None:
    """Return 0 or 1 if a card's counters show in which pass of the repeated hour a name was."""
    time, counter = named.time, named.counter
    if time is None or time.tzinfo or counter is None or len(readings_of(time, zone)) == 1:
        return None
    for other in others:
        if other.camera != named.camera or other.counter is None or other.time is None:
            continue
        if not other.time.tzinfo and abs(other.time - time) < timedelta(hours=1):
            if other.counter < counter and other.time >= time:
                return 1
            if other.counter > counter and other.time <= time:
                return 0
    return None
