"""GoPro's GPMF: nested items, each a key, a type, a size and a count."""

import re
import struct
from collections.abc import Iterator

from store.telemetry.readings import KPH_PER_M_PER_S, M_PER_S2_PER_G, Readings, time_ms_of

_HEADER = struct.Struct(">4scBH")
_NUMBERS = {b"l": "i", b"L": "I", b"s": "h", b"S": "H", b"f": "f", b"b": "b", b"B": "B"}
_GPS5, _GPS9 = struct.Struct(">5i"), struct.Struct(">7i2H")
_YEAR_2000_MS = 946_684_800_000
_LEAST_FIX = 2  # in two dimensions
_ACCELERATION_MS = 100  # the mean of each is kept, of 200 a second

_Stream = dict[bytes, tuple[bytes, bytes]]  # by key, the type and the bytes


def read(found: Readings, data: bytes, duration_ms: int) -> bool:
    if not data.startswith(b"DEVC"):  # other makes use the track's name for formats of their own
        found.fault = "unknown" if any(data) else None
        return True
    devices = (device for key, _, device in _items(data) if key == b"DEVC")
    nested = (body for device in devices for key, _, body in _items(device) if key == b"STRM")
    streams = [{key: (kind, body) for key, kind, body in _items(each)} for each in nested]
    for key, read_stream in ((b"GPS9", _read_gps9), (b"GPS5", _read_gps5)):
        if stream := next((each for each in streams if key in each), None):
            read_stream(found, stream, duration_ms)
            break
    if stream := next((each for each in streams if b"ACCL" in each), None):
        _read_accelerations(found, stream, duration_ms)
    return True


def _items(data: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    at = 0
    while at + _HEADER.size <= len(data):
        key, kind, size, count = _HEADER.unpack_from(data, at)
        at += _HEADER.size
        if at + size * count > len(data):
            raise ValueError("An item runs past its parent.")
        yield key, kind, data[at : at + size * count]
        at += size * count + 3 & ~3


def _numbers(stream: _Stream, key: bytes) -> tuple[float, ...]:
    kind, data = stream.get(key, (b"B", b"\1"))
    return struct.unpack(f">{len(data) // struct.calcsize(_NUMBERS[kind])}{_NUMBERS[kind]}", data)


def _read_gps5(found: Readings, stream: _Stream, duration_ms: int) -> None:
    if b"GPSF" in stream and _numbers(stream, b"GPSF")[0] < _LEAST_FIX:
        return
    start_ms = None
    if time := re.fullmatch(rb"(\d\d)" * 6 + rb"\.(\d{3})", stream.get(b"GPSU", (b"", b""))[1]):
        year, *rest, ms = map(int, time.groups())
        start_ms = time_ms_of(2000 + year, *rest) + ms
    scales, rows = _numbers(stream, b"SCAL") * 5, list(_GPS5.iter_unpack(stream[b"GPS5"][1]))
    for number, (lat, lon, _, speed, _) in enumerate(rows):
        t_ms, speed_kph = duration_ms * number // len(rows), speed / scales[3] * KPH_PER_M_PER_S
        at_ms = start_ms and start_ms + t_ms
        found.add_fix(t_ms, lat / scales[0], lon / scales[1], speed_kph, None, at_ms)


def _read_gps9(found: Readings, stream: _Stream, duration_ms: int) -> None:
    scales, rows = _numbers(stream, b"SCAL") * 9, list(_GPS9.iter_unpack(stream[b"GPS9"][1]))
    for number, (lat, lon, _, speed, _, days, time, _, fix) in enumerate(rows):
        if fix >= _LEAST_FIX:
            t_ms, speed_kph = duration_ms * number // len(rows), speed / scales[3] * KPH_PER_M_PER_S
            at_ms = _YEAR_2000_MS + days * 86_400_000 + round(time / scales[6] * 1000)
            found.add_fix(t_ms, lat / scales[0], lon / scales[1], speed_kph, None, at_ms)


def _read_accelerations(found: Readings, stream: _Stream, duration_ms: int) -> None:
    values, per_g = _numbers(stream, b"ACCL"), _numbers(stream, b"SCAL")[0] * M_PER_S2_PER_G
    # Each column's axis, in lower case if it is turned round. It differs between models.
    order = stream.get(b"ORIN", (b"", b"ZXY"))[1][:3].decode()
    xs, ys, zs = (values[order.upper().index(axis) :: 3] for axis in "XYZ")
    x_per_g, y_per_g, z_per_g = (per_g if axis in order else -per_g for axis in "XYZ")
    count = len(values) // 3
    mean_count = min(count, max(1, round(duration_ms / _ACCELERATION_MS)))
    for number in range(mean_count):
        first, end = count * number // mean_count, count * (number + 1) // mean_count
        found.add_acceleration(
            duration_ms * first // count,
            sum(xs[first:end]) / (end - first) / x_per_g,
            sum(ys[first:end]) / (end - first) / y_per_g,
            sum(zs[first:end]) / (end - first) / z_per_g,
        )
