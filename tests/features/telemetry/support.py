"""Telemetry as each make writes it, and recordings that carry it."""

import io
import struct
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import av

from tests.features.recordings.support import H264, box, made, ready
from tests.support.ways import by_uploader

START = datetime(2026, 3, 1, 13, 3, tzinfo=UTC)
M_PER_DEGREE = 111_195


def picture(seconds=4, options="", suffix="mp4"):
    return made(suffix, f"{H264} {options}", seconds, maps="-map 0")


def created(at="2026-03-01T14:03:00Z", seconds=4, options=""):
    return picture(seconds, f"-metadata creation_time={at} {options}")


def drive(speeds_kph, lat=52.5, lon=13.4, start=START):
    """A point each second, northwards: its time, latitude, longitude and speed."""
    points = []
    for second, speed_kph in enumerate(speeds_kph):
        lat += bool(second) * speed_kph / 3.6 / M_PER_DEGREE
        points.append((start + timedelta(seconds=second), lat, lon, speed_kph))
    return points


def ddmm(degrees):
    return abs(degrees) // 1 * 100 + abs(degrees) % 1 * 60


def rmc(point, status="A"):
    at, lat, lon, speed_kph = point
    place = f"{ddmm(lat):.5f},{'NS'[lat < 0]},{ddmm(lon):011.5f},{'EW'[lon < 0]}"
    return f"GPRMC,{at:%H%M%S}.00,{status},{place},{speed_kph / 1.852:.3f},0.0,{at:%d%m%y},,,A*00"


def nmea(points):
    return "".join(f"${rmc(point)}\n" for point in points).encode()


def gpx(points):
    inside = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>{at:%Y-%m-%dT%H:%M:%SZ}</time></trkpt>\n'
        for at, lat, lon, _ in points
    )
    head = '<?xml version="1.0"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
    return f"{head}<trk><trkseg>\n{inside}</trkseg></trk></gpx>\n".encode()


def novatek_record(point):
    at, lat, lon, speed_kph = point
    time = (at.hour, at.minute, at.second, at.year - 2000, at.month, at.day)
    flags = f"A{'NS'[lat < 0]}{'EW'[lon < 0]}".encode()
    return struct.pack("<6I4s4f", *time, flags, ddmm(lat), ddmm(lon), speed_kph / 1.852, 0)


def novatek_block(point, record_at=48, size=1024):
    payload = b"GPS " + struct.pack("<I", 76) + bytes(record_at - 16) + novatek_record(point)
    return box(b"free", payload.ljust(size - 8, b"\0"))


def with_track(data, samples, tag=b"tx3g", every_ms=1000, options=None):
    """With a further track, interleaved, whose samples are these bytes."""
    out = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(out, "w", "mp4", options or {}) as target:
        target.metadata.update(source.metadata)
        video = target.add_stream_from_template(source.streams.video[0])
        track = target.add_data_stream("bin_data")
        track.codec_tag, track.time_base = "gpmd", Fraction(1, 1000)
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for packet in packets:
            packet.stream = video
        for number, sample in enumerate(samples):
            packets.append(packet := av.Packet(sample))
            packet.stream, packet.time_base, packet.duration = track, track.time_base, every_ms
            packet.pts = packet.dts = number * every_ms
        for packet in sorted(packets, key=lambda each: each.dts * each.time_base):
            target.mux(packet)
    entry = b"gpmd" + bytes(6) + b"\0\1"
    assert out.getvalue().count(entry) == 1
    return out.getvalue().replace(entry, tag + entry[4:])


def with_blocks(data, blocks, every_ms=1000):
    """With these bytes between its pictures, in no track."""
    written = with_track(data, blocks, every_ms=every_ms)
    at = written.rindex(b"trak")
    return written[:at] + b"skip" + written[at + 4 :]


def with_packets(stream, payloads, rate=10):
    """With a private packet after each second's first picture."""
    with av.open(io.BytesIO(stream)) as container:
        places = [packet.pos for packet in container.demux(video=0) if packet.size][1::rate]
    for number, (at, payload) in reversed(list(enumerate(zip(places, payloads, strict=False)))):
        pes = (b"\0\0\1\xbf" + struct.pack(">H", 178) + payload).ljust(184, b"\0")
        stream = stream[:at] + bytes((0x47, 0x43, 0, 0x10 | number % 16)) + pes + stream[at:]
    return stream


def cue(text):
    return struct.pack(">H", len(text)) + text.encode()


def driven(speeds_kph, **place):
    """A recording with a Novatek block for each second."""
    blocks = [novatek_block(point) for point in drive(speeds_kph, **place)]
    return with_blocks(picture(len(speeds_kph)), blocks)


async def stored(api, data, **facts):
    return await ready(api, await by_uploader(api, data, **facts))


async def telemetry(api, file, **query):
    return await api.read(f"/files/{file['id']}/telemetry", **query)


async def fixes(api, file, **query):
    return (await telemetry(api, file, **query))["fixes"]


async def attach(api, file_id, name, data):
    return await api.put(f"/files/{file_id}/attachments/{name}", data)


async def patch(api, file_id, **changes):
    return await api.send("PATCH", f"/files/{file_id}", json=changes)
