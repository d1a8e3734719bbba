"""NMEA's RMC sentence: in a log, or in a text track, where Thinkware and Nextbase add g-forces."""

import datetime
import json
import re
import struct
from functools import lru_cache

import pynmea2

from store.telemetry.readings import KPH_PER_KNOT, Readings, degrees_of

# With no checksum, which some cameras get wrong. BlackVue puts its own clock before each line.
# A first P marks a maker's own sentence, such as Garmin's PGRMC, which holds its settings.
_RMC = re.compile(r"(?:\[(\d{12,13})\]\s?)?\$?\b([A-OQ-Z][A-Z]RMC(?:,[\w.-]{0,20}){9})")
_THINKWARE = re.compile(r"gsensori,\d{1,3},([1-9]\d{0,4})" + r",(-?\d{1,6})" * 3)
_NEXTBASE_START, _NEXTBASE_PER_G = b"\x01\x20", 1280


def text_of(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def read_log(found: Readings, data: bytes, _: int = 0) -> bool:
    """The first sentence with a time, with a fix or not, is taken to begin the log."""
    start_ms = None
    sentences = _RMC.findall(text_of(data).upper())
    for camera_text, sentence in sentences:
        try:
            rmc = pynmea2.parse(sentence)
            at_ms = _time_ms(rmc)
            if camera_text and start_ms is None:
                found.camera_ms = start_ms = int(camera_text)
            if (clock_ms := int(camera_text) if camera_text else at_ms) is not None:
                # Before its first fix, a receiver may not know the day either.
                is_set = start_ms is not None and (found.fixes or abs(clock_ms - start_ms) < 3.6e6)
                start_ms = start_ms if is_set and start_ms is not None else clock_ms
                _add(found, rmc, clock_ms - start_ms, at_ms)
        except ValueError:
            found.fault = "damaged"
    if not sentences and data.strip(b"\0 \r\n"):
        found.fault = "unknown"
    return True


def read_cue(found: Readings, data: bytes, _: int = 0) -> bool:
    text = data.decode("latin-1")
    forces = _THINKWARE.search(text)
    sentence = "RMC," in text and _RMC.search(text.replace("\0", " "))  # most cues have none
    if forces:
        per_g, *counts = map(int, forces.groups())
        found.add_acceleration(0, counts[0] / per_g, counts[1] / per_g, counts[2] / per_g)
    elif data.startswith(_NEXTBASE_START) and data[34:35] in (b"$", b"\0") and len(data) == 290:
        y, x, z = (count / _NEXTBASE_PER_G for count in struct.unpack_from("<3i", data, 22))
        found.add_acceleration(0, x, -y, z)
    if sentence:
        rmc = pynmea2.parse(sentence[2])
        _add(found, rmc, 0, _time_ms(rmc))
    return bool(sentence or found.accelerations)


def _time_ms(rmc: pynmea2.RMC) -> int | None:
    # The library gives back as text what it cannot read.
    day, time = _day_of(rmc.data[8]), rmc.timestamp
    if not isinstance(day, datetime.date) or not isinstance(time, datetime.time):
        return None
    return round(datetime.datetime.combine(day, time).timestamp() * 1000)


@lru_cache(16)  # reading a date takes as long as the rest of a sentence
def _day_of(text: str) -> object:
    return pynmea2.RMC("GP", "RMC", [*[""] * 8, text]).datestamp


def _add(found: Readings, rmc: pynmea2.RMC, t_ms: int, at_ms: int | None) -> None:
    if rmc.status == "A":
        lat, lon = degrees_of(float(rmc.lat), rmc.lat_dir), degrees_of(float(rmc.lon), rmc.lon_dir)
        motion = (rmc.spd_over_grnd, rmc.true_course)
        knots, course = (each if isinstance(each, float) else None for each in motion)
        found.add_fix(t_ms, lat, lon, knots and knots * KPH_PER_KNOT, course, at_ms)
