"""One module for each format, and which of them may be met where.

A reader adds to the readings that it is given, and returns whether the bytes are of its format. It
may raise one of `FAULTS`, which marks them as damaged. No I/O.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from fragline.errors import Refusal
from store.telemetry.formats import (
    blackvue,
    camm,
    dji,
    garmin,
    gopro,
    gpx,
    ligo,
    mai,
    nmea,
    novatek,
    tesla,
)
from store.telemetry.readings import Readings

FAULTS = (ValueError, ArithmeticError, LookupError, struct.error, ParseError, Refusal)
BLOCK_BYTES = 256  # a block is read within this of its signature, on either side


class Format(NamedTuple):
    name: str
    read: Callable[[Readings, bytes, int], bool]  # is given a sample's milliseconds, too


_TEXT = (
    Format("NMEA", nmea.read_cue),
    Format("Garmin", garmin.read_cue),
    Format("DJI", dji.read_cue),
)
IN_TRACKS = {  # by the tag of the sample entry
    "gpmd": (Format("GoPro GPMF", gopro.read),),
    "camm": (Format("CAMM", camm.read),),
    **dict.fromkeys(("tx3g", "text", "sbtt", "mp4s"), _TEXT),
}
IN_PICTURES = (Format("Tesla SEI", tesla.read_picture),)
IN_BOXES = {
    "free": (Format("BlackVue", blackvue.read_box),),
    "GPS ": (Format("70mai", mai.read_box),),
    "uuid": (Format("Garmin", garmin.read_box),),
}
_LIGO = Format("LigoGPS", ligo.read)
IN_PRIVATE_STREAMS = (Format("Novatek", novatek.read_packet), _LIGO)
IN_SIDECARS = {
    **dict.fromkeys(("gps", "nmea"), (Format("NMEA", nmea.read_log),)),
    "3gf": (Format("BlackVue 3gf", blackvue.read_accelerations),),
    "srt": (Format("DJI", dji.read_subtitles),),
    "gpx": (Format("GPX", gpx.read),),
    "json": (Format("Tesla event", tesla.read_event),),
}
_BY_SIGNATURE = {  # with how far before it their blocks begin
    b"freeGPS ": (4, (Format("70mai", mai.read_block), Format("Novatek", novatek.read_block))),
    b" km/h": (ligo.BEFORE_UNIT_BYTES, (_LIGO,)),
    ligo.SIGNATURE: (0, (Format("LigoGPS", ligo.read_header),)),
}


def read(formats: Sequence[Format], data: bytes, duration_ms: int = 0) -> Readings | None:
    """Read bytes by the first format that knows them. What came before a fault is kept."""
    for name, reader in formats:
        found = Readings(name)
        try:
            if reader(found, data, duration_ms):
                return found
        except FAULTS:
            found.fault = "damaged"
            return found
    return None


def has_signature(data: bytes) -> bool:
    return any(signature in data for signature in _BY_SIGNATURE)


def blocks_in(data: bytes, span: range) -> Iterator[Readings]:
    """Yield the blocks whose signatures start in that span of bytes that belong to no track."""
    for signature, (before, formats) in _BY_SIGNATURE.items():
        at, end = span.start - 1, span.stop + len(signature) - 1
        while (at := data.find(signature, at + 1, end)) >= 0:
            block = data[max(0, at - before) : at + BLOCK_BYTES]
            if found := read(formats, bytes(max(0, before - at)) + block):
                yield found
