"""What reading telemetry adds to taking in a recording, and what a search by place costs at scale.

The recordings are a minute of 1080p30 at 8 Mb/s, with telemetry at each make's own rate. The peer
is the same file with that telemetry's marks spoilt, so that none is found. A round is 6 files, and
5 rounds alternate after one to warm up. For the search, two stores are filled with trips that start
at one depot or within 40 km of it, and 7 rounds alternate between their servers.
"""

import io
import random
import struct
import time
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from statistics import median

import av

from api.server.backends import visited_store
from api.server.settings import embedded_settings
from bench.details.recordings import recording
from bench.harness.rows import Row
from bench.harness.servers import FRAGLINE, Server, serving
from fragline import AsyncClient
from store.database import Reader, Transaction
from store.database.schema import files, orgs
from store.files import telemetry
from store.files.new_files import NewFile, insert_file
from store.ids import new_id
from store.telemetry.findings import Findings
from store.telemetry.readings import Readings

ROUNDS, FILES = 5, 6
STORED_FILES, SEARCH_ROUNDS, SEARCHES = 100_000, 7, 10
_FILES_AT_ONCE, _FIX_COUNT, _VEHICLES = 500, 12, 50
_PLACES = {"the depot": "52.5,13.4,200", "a quiet place": "53.5,14.4,200"}


async def measure() -> list[Row]:
    return [*await _reading(), *await _searching()]


def _novatek(second: float) -> bytes:
    place = (5230 + second / 100, 1324, 27, 0)
    return struct.pack("<6I4s4f", 13, 3, int(second), 26, 3, 1, b"ANE", *place)


def _novatek_block(second: float) -> bytes:
    return (b"\0\0\x80\0freeGPS " + bytes(36) + _novatek(second)).ljust(32 << 10, b"\0")


def _gopro(second: float) -> bytes:
    def item(key: bytes, kind: bytes, size: int, data: bytes) -> bytes:
        return (
            struct.pack(">4scBH", key, kind, size, len(data) // size) + data + bytes(-len(data) % 4)
        )

    rows = (
        struct.pack(">5i", 525_000_000 + int(second * 1260) + 70 * n, 134 * 10**6, 0, 14, 0)
        for n in range(18)
    )
    gps = item(b"GPSU", b"U", 16, b"2603011303%02d.000" % second) + item(
        b"GPS5", b"l", 20, b"".join(rows)
    )
    gps = item(b"SCAL", b"l", 4, struct.pack(">5i", 10**7, 10**7, 1, 1, 1)) + gps
    forces = item(b"SCAL", b"s", 2, b"\1\xa1") + item(b"ACCL", b"s", 6, b"\x0f\xf0\0\7\0\x21" * 200)
    return item(b"DEVC", b"\0", 4, b"".join(item(b"STRM", b"\0", 4, s) for s in (forces, gps)))


def _thinkware(second: float) -> bytes:
    fix = f";GPRMC,1303{second:05.2f},A,{5230 + second / 100:.5f},N,1324.0,E,27.0,0.0,010326,,,A"
    text = f"gsensori,4,512,-123,028,-06{fix * (second % 1 == 0)};CAR,0,0,0"
    return struct.pack(">H", len(text)) + text.encode()


def _with_track(sample_at: Callable[[float], bytes], per_s: int, tag: bytes) -> bytes:
    out = io.BytesIO()
    with av.open(recording("MP4", 1)) as source, av.open(out, "w", "mp4") as target:
        copies = [target.add_stream_from_template(stream) for stream in source.streams]
        track, count = target.add_data_stream("bin_data"), 0
        track.codec_tag, track.time_base = "gpmd", Fraction(1, per_s)
        for packet in (each for each in source.demux() if each.dts is not None):
            while count < 60 * per_s and count * track.time_base <= (packet.dts or 0) * (
                packet.time_base or 0
            ):
                sample = av.Packet(sample_at(count / per_s))
                sample.stream, sample.time_base = track, Fraction(1, per_s)
                sample.pts, sample.dts, sample.duration, count = count, count, 1, count + 1
                target.mux(sample)
            packet.stream = copies[packet.stream.index]
            target.mux(packet)
    return out.getvalue().replace(b"gpmd\0\0\0\0\0\0\0\1", tag + b"\0\0\0\0\0\0\0\1")


def _with_packets(stream_id: bytes) -> bytes:
    stream, pieces = recording("MPEG-TS", 1).read_bytes(), []
    step = -(-len(stream) // 188 // 60) * 188
    for second, at in enumerate(range(0, len(stream), step)):
        pes = (b"\0\0\1" + stream_id + b"\0\xb2" + _novatek(second)).ljust(184, b"\0")
        pieces += [stream[at : at + step], bytes((0x47, 0x43, 0, 0x10 | second % 16)), pes]
    return b"".join(pieces)


def _pairs() -> dict[str, tuple[bytes, bytes]]:
    """Return each recording, and its peer."""
    blocks = _with_track(_novatek_block, 1, b"none")
    at = blocks.rindex(b"trak")
    blocks = blocks[:at] + b"skip" + blocks[at + 4 :]  # so that they lie in no track
    return {
        "Novatek in MP4": (blocks, blocks.replace(b"freeGPS ", b"freeXYZ ")),
        "Novatek in MPEG-TS": (_with_packets(b"\xbf"), _with_packets(b"\xbe")),
        "GoPro GPMF": (_with_track(_gopro, 1, b"gpmd"), _with_track(_gopro, 1, b"none")),
        "NMEA in a text track": (
            _with_track(_thinkware, 10, b"tx3g"),
            _with_track(_thinkware, 10, b"none"),
        ),
    }


async def _reading() -> list[Row]:
    rows = []
    async with serving(*FRAGLINE) as server, AsyncClient(server.key, server.url) as client:
        for name, pair in _pairs().items():
            rounds = [
                [await _cpu_s(server, client, data, data is pair[0]) for data in pair]
                for _ in range(1 + ROUNDS)
            ]
            ours, theirs = zip(*rounds[1:], strict=True)
            rows.append(
                Row(f"Taking in {name}", "CPU s", ours, "no telemetry", theirs, "within", 1.1)
            )
    return rows


async def _cpu_s(server: Server, client: AsyncClient, data: bytes, has_fixes: bool) -> float:
    await server.settle()
    before_s = server.cpu_s()
    sent = [await client.upload_fragmented(io.BytesIO(data), stream="a") for _ in range(FILES)]
    await server.settle()
    cpu_s = server.cpu_s() - before_s
    for result in sent:
        fixes = (await client.get_file_telemetry(result.file["id"]))["fixes"]
        assert (len(fixes) >= 60) == has_fixes, len(fixes)
        await client.delete_file(result.file["id"])
    return cpu_s


async def _searching() -> list[Row]:
    times_ms = defaultdict[tuple[str, int], list[float]](list)
    async with serving(*FRAGLINE) as large, serving(*FRAGLINE) as small:
        servers = {STORED_FILES: large, STORED_FILES // 10: small}
        for count, server in servers.items():
            await _fill(server, count)
        for _ in range(SEARCH_ROUNDS):
            for count, server in servers.items():
                for place, near in _PLACES.items():
                    times_ms[place, count].append(await _search_ms(server, near))
    return [
        Row(
            f"A search near {place}",
            "ms",
            times_ms[place, STORED_FILES],
            "a tenth",
            times_ms[place, STORED_FILES // 10],
            "within",
            1.2,
        )
        for place in _PLACES
    ]


async def _fill(server: Server, count: int) -> None:
    async with visited_store(embedded_settings(server.data)) as store:
        org_id = await store.database.read(Reader.value, orgs.select())
        for first in range(0, count, _FILES_AT_ONCE):
            await store.database.write(_add_trips, org_id, range(first, first + _FILES_AT_ONCE))


def _add_trips(tx: Transaction, org_id: str, numbers: range) -> None:
    for number in numbers:
        draw, began_ms = random.Random(number), 1_772_370_180_000 + number // _VEHICLES * 60_000
        lat, lon = 52.5 + draw.uniform(-0.35, 0.35), 13.4 + draw.uniform(-0.6, 0.6)
        lat, lon = (53.5, 14.4) if number < 5 else (52.5, 13.4) if number % 20 == 0 else (lat, lon)
        readings = Readings("NMEA")
        for t_ms in range(0, 60_000, 60_000 // _FIX_COUNT):
            readings.add_fix(t_ms, lat + t_ms / 8e6, lon, 50, 0, began_ms + t_ms)
        file = insert_file(tx, org_id, new_id(), NewFile("a.mp4", f"truck-{number % _VEHICLES}"))
        tx.update(files, file.id, status="ready", duration_ms=60_000)
        telemetry.record(tx, file.id, Findings([(0, readings)]))


async def _search_ms(server: Server, near: str) -> float:
    times_ms = []
    async with AsyncClient(server.key, server.url) as client:
        for _ in range(SEARCHES):
            started_s = time.perf_counter()
            page = await client.list_files(near=near)
            times_ms.append((time.perf_counter() - started_s) * 1000)
            assert len(page["data"]) in (5, 50)
    return median(times_ms)
