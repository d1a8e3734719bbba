"""DJI's subtitles: beside a recording, or in its text track."""

import re

from store.telemetry.formats.nmea import text_of
from store.telemetry.readings import Readings, time_ms_of

_NUMBER = r"\s{0,3}(-?\d{1,3}(?:\.\d{1,15})?)"
_START = re.compile(r"(\d{1,2}):(\d\d):(\d\d)[,.](\d{3})\s{0,3}-->")
_NAMED = re.compile(rf"latitude ?:{_NUMBER}\]?\s{{0,3}}\[?longt?itude ?:{_NUMBER}", re.I)
_PAIR = re.compile(rf"GPS ?\({_NUMBER},{_NUMBER}(,[\d.-]{{1,12}}M)?", re.I)
_TIME = re.compile(r"(\d{4})[-.](\d\d)[-.](\d\d) (\d\d):(\d\d):(\d\d)(?:[,.](\d{3}))?")


def read_subtitles(found: Readings, data: bytes, _: int = 0) -> bool:
    pieces, is_known = _START.split(text_of(data)), False
    for at in range(1, len(pieces), 5):
        hours, minutes, seconds, ms = map(int, pieces[at : at + 4])
        is_known |= _read(
            found, ((hours * 60 + minutes) * 60 + seconds) * 1000 + ms, pieces[at + 4]
        )
    return is_known


def read_cue(found: Readings, data: bytes, _: int = 0) -> bool:
    return _read(found, 0, data.decode("latin-1"))


def _read(found: Readings, t_ms: int, text: str) -> bool:
    if named := _NAMED.search(text):
        lat, lon = map(float, named.groups())
    elif pair := _PAIR.search(text):
        lon, lat = float(pair[1]), float(pair[2])
        # Most models put the longitude first. Those that give the height a unit do not.
        lat, lon = (lon, lat) if pair[3] or abs(lat) > 90 else (lat, lon)
    else:
        return False
    found.times, at_ms = "local", None
    if time := _TIME.search(text):
        at_ms = time_ms_of(*map(int, time.groups()[:6])) + int(time[7] or 0)
    found.add_fix(t_ms, lat, lon, at_ms=at_ms)
    return True
