"""What a recording and its sender give away of when it began, and which of that is believed.

No I/O and no clock of its own. A camera's own time is counted as if it were UTC.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import IntEnum

from fragline.cards.zones import readings_of, zone_of

_EPOCH = datetime.fromtimestamp(0, UTC).replace(tzinfo=None)
_MOST_DRIFT_MS = 600_000  # of a clock that is set to the right zone
_HOUR_MS = 3_600_000
_LOG_SLACK_MS = 30_000
_LATE_FIX_MS = 2000


class ClockSource(IntEnum):
    """The numbers are stored. A later one in this list replaces an earlier one."""

    NONE = 0
    MODIFIED = 1  # the sender's word for when the recording ended
    HEADER = 2  # the creation time in the file, taken for UTC
    LOCAL_TIME = 6  # a time in the file, on the camera's own clock
    FILENAME = 7
    NEIGHBOUR = 8
    CREATION_DATE = 9  # one with a zone
    ARRIVAL = 3
    SATELLITE = 10
    TOLD = 4
    PRFT = 5
    EDITED = 11


RANKS = {source.value: rank for rank, source in enumerate(ClockSource)}


@dataclass
class Clues:
    zone: str | None = None
    named_ms: int | None = None  # in its name
    fold: int | None = None  # which pass of the repeated hour that means
    name_zone: str | None = None  # if the name is not in `zone`
    header_ms: int | None = None
    header_is_utc: bool = False
    header_is_local: bool = False
    header_is_end: bool = False
    chapter_ms: int | None = None  # how long after its header's time this chapter began
    stamped_ms: int | None = None  # its start, by telemetry in the camera's own time
    zoned_ms: int | None = None
    satellite_ms: int | None = None
    logged_ms: list[int] | None = None  # the first and last time in a log beside it
    length_ms: int | None = None
    follows_ms: int | None = None  # when the file before it in a live push began
    # The span of the recording that the file is. The other clues are of the whole recording.
    excerpt_ms: list[int] | None = None
    # From the neighbour that knew how its own clock stood.
    lent_ms: int | None = None  # what to add
    is_lent_drift: bool = False  # to the time in the zone, and not to the camera's own
    lender: list[int] | None = None  # the least is the best

    @property
    def skipped_ms(self) -> int:
        """Return how much of the recording comes before the file's zero."""
        return self.excerpt_ms[0] if self.excerpt_ms else 0

    @property
    def local_ms(self) -> int | None:
        """Return its start on a clock that is known to show local time."""
        in_header = self._header_start_ms if self.header_is_local else None
        return self.named_ms or self.stamped_ms or in_header

    @property
    def camera_ms(self) -> int | None:
        """Return its start on the camera's own clock, unless that is known to be right."""
        is_right = self.header_is_utc or self.zoned_ms or self.name_zone
        return None if is_right else self.local_ms or self._header_start_ms

    @property
    def _header_start_ms(self) -> int | None:
        if self.header_ms is None:
            return None
        if self.chapter_ms is not None:
            return self.header_ms + self.chapter_ms
        length_ms = self.length_ms or 0
        # Such a header is on the name's clock, and a Vantrue stamps it at the end.
        if self.named_ms and abs(self.header_ms - self.named_ms) <= length_ms + _MOST_DRIFT_MS:
            return self.named_ms
        return self.header_ms - length_ms * self.header_is_end

    def best(self, ended_ms: int | None) -> tuple[ClockSource, int] | None:
        """Return the start that is believed, of those that need no anchors."""
        found = self._by_camera(ended_ms)
        if self.logged_ms and self._log_dates(found):
            return ClockSource.SATELLITE, self.logged_ms[0]
        return found

    def _by_camera(self, ended_ms: int | None) -> tuple[ClockSource, int] | None:
        if self.zoned_ms:
            return ClockSource.CREATION_DATE, self.zoned_ms
        in_zone_ms, header_ms = self._in_zone_ms(ended_ms), self._header_start_ms
        own_ms = in_zone_ms if self.is_lent_drift else self.camera_ms
        if self.lent_ms is not None and self.camera_ms and own_ms:
            return ClockSource.NEIGHBOUR, own_ms + self.lent_ms
        # A phone's header is right, also where the sender's zone is not the phone's.
        in_utc_ms = self.header_ms and self.header_ms - (self.length_ms or 0) * self.header_is_end
        if self.header_is_utc and in_utc_ms and abs(in_utc_ms - (in_zone_ms or 0)) > _MOST_DRIFT_MS:
            return ClockSource.HEADER, in_utc_ms
        if in_zone_ms:
            return ClockSource.FILENAME if self.named_ms else ClockSource.LOCAL_TIME, in_zone_ms
        if as_utc_ms := header_ms or self.stamped_ms:
            return ClockSource.HEADER, as_utc_ms
        if ended_ms and self.length_ms is not None:
            return ClockSource.MODIFIED, ended_ms - self.length_ms
        return None

    def _in_zone_ms(self, ended_ms: int | None) -> int | None:
        zone = self.name_zone or self.zone
        if not (zone and self.local_ms):
            return None
        moments_ms = moments_of(self.local_ms, zone)
        if self.fold is not None or len(moments_ms) == 1:
            return moments_ms[-1 if self.fold else 0]
        start_ms = (ended_ms or 0) - (self.length_ms or 0)
        return moments_ms[abs(start_ms - moments_ms[1]) < _HOUR_MS // 2]

    def _log_dates(self, other: tuple[ClockSource, int] | None) -> bool:
        """Return whether a log's first time is the recording's start. It may be a whole trip's."""
        assert self.logged_ms
        first_ms, last_ms = self.logged_ms
        if other is None or other[0] is ClockSource.MODIFIED:
            return other is None or not first_ms <= other[1] <= last_ms
        spare_ms = (self.length_ms or 0) - (last_ms - first_ms)
        is_late = _LATE_FIX_MS < first_ms - other[1] <= spare_ms + _LATE_FIX_MS
        return self.length_ms is not None and spare_ms >= -_LOG_SLACK_MS and not is_late

    def borrow(self, camera_ms: int, true_ms: int, is_same_camera: bool) -> bool:
        """Take what a neighbour's clock showed at a true time, unless a better one has lent."""
        assert self.camera_ms
        lender = [int(not is_same_camera), abs(camera_ms - self.camera_ms)]
        if self.lender is not None and self.lender <= lender:
            return False
        # If the zone explains it, the zone also knows of a change of daylight saving in between.
        moments_ms = moments_of(camera_ms, self.zone) if self.zone and self.local_ms else []
        drifts_ms = [true_ms - each for each in moments_ms if abs(true_ms - each) <= _MOST_DRIFT_MS]
        self.lender, self.is_lent_drift = lender, bool(drifts_ms)
        self.lent_ms = drifts_ms[0] if drifts_ms else true_ms - camera_ms
        return True


def moments_of(local_ms: int, zone: str) -> list[int]:
    local = _EPOCH + timedelta(milliseconds=local_ms)
    return [round(each.timestamp() * 1000) for each in readings_of(local, zone_of(zone))]


def named_clues(named: datetime | None, zone: str | None) -> Clues:
    """Return the clues of a name's time. If that has an offset, it says which moment is meant."""
    if named is None:
        return Clues(zone)
    local_ms = (named.replace(tzinfo=None) - _EPOCH) // timedelta(milliseconds=1)
    if named.tzinfo is None:
        return Clues(zone, local_ms)
    moments_ms, meant_ms = moments_of(local_ms, zone) if zone else [], named.timestamp() * 1000
    if meant_ms in moments_ms:
        return Clues(zone, local_ms, fold=moments_ms.index(round(meant_ms)))
    return Clues(zone, round(meant_ms), name_zone="UTC")
