"""Every telemetry format, the headers that date a file, and the names on a card."""

import math
from functools import cache

from fragline.cards.names import layout_of, read_name
from fragline.errors import FraglineError, Refusal
from fragline.mp4.boxes import Box
from store.telemetry import formats
from store.telemetry.findings import Findings
from store.telemetry.formats.headers import read_avchd
from store.telemetry.readings import BELIEVABLE_MS
from tests.features.recordings.support import box
from tests.features.telemetry import support
from tests.features.telemetry import test_formats as made

WORDS = [b"freeGPS ", b" km/h", b"ANE\0", b"DEVC", b"STRM", b"GPS5", b"ACCL", b"\xff\xff\xff\x7f"]
WORDS += [b"\0\0\xc0\x7f", b"nan", b"1e999", b",", b"-", b"9" * 12, b"udta", b"meta", b"{time:%Y}"]

_BY_CARRIER = (formats.IN_TRACKS, formats.IN_BOXES, formats.IN_SIDECARS)
_FORMATS = {each for table in _BY_CARRIER for some in table.values() for each in some}
_FORMATS = sorted({*_FORMATS, *formats.IN_PICTURES, *formats.IN_PRIVATE_STREAMS}, key=str)


@cache
def seeds():
    of_points = (made.camm, made.gps9, made.nextbase, made.garmin_cue, made.ligo, made.tesla_sei)
    of_points += (support.novatek_block, support.novatek_record)
    tag = box(b"\xa9xyz", b"\0\x12\x15\xc7+27.2939+112.6932/")
    return [
        *(write(made.POINTS[0]) for write in of_points),
        *(write(made.POINTS) for write in (support.nmea, support.gpx, made.srt)),
        *(write()[8:] for write in (made.blackvue_box, made.mai_box, made.garmin_box)),
        box(b"udta", tag + box(b"\xa9day", b"\0\0\0\0002019-02-12T15:27:12+08:00")),
        bytes.fromhex("4d44504d02184420190419242224 00"),
        b'{"est_lat": "52.5", "est_lon": "13.4"}',
        b"Movie/RO/2026_0301_140300_000538F.MP4",
        b"{kind}/{time:%Y%m%d_%H%M%S}_{camera}.MP4",
    ]


def check(data):
    found = [formats.read([each], data, 1000) for each in _FORMATS]
    found += formats.blocks_in(data, range(len(data)))
    header = Findings()
    try:
        (moov := Box("moov", 0, len(data) + 8, 8, data)).check_nesting()
    except Refusal:
        pass
    else:
        header.add_moov(moov)
    found = [each for each in (*found, *(readings for _, readings in header.timed)) if each]
    for fix in (fix for readings in found for fix in readings.fixes):
        assert abs(fix.lat) <= 90
        assert abs(fix.lon) <= 180
        assert all(math.isfinite(each or 0) for each in fix)
        assert fix.at_ms is None or fix.at_ms in BELIEVABLE_MS
    assert all(math.isfinite(sum(force)) for each in found for force in each.accelerations)
    assert (read_avchd(data).zoned_ms or BELIEVABLE_MS.start) in BELIEVABLE_MS
    text = data[:200].decode(errors="replace")
    read_name(text)
    try:
        read_name(text, layout_of(text))
    except FraglineError as error:
        assert "\n" not in str(error)  # noqa: PT017
    return any(each.fixes for each in found)
