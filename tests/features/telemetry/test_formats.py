"""Each format, from a real camera if there is a file, and otherwise made to its layout."""

import io
import json
import shutil
import struct
import subprocess
from datetime import datetime

import av
import pytest

from tests.features.recordings.support import box, dashcam, ready, unfinished
from tests.features.telemetry.support import (
    START,
    attach,
    created,
    cue,
    drive,
    driven,
    fixes,
    gpx,
    nmea,
    novatek_block,
    novatek_record,
    picture,
    rmc,
    stored,
    telemetry,
    with_blocks,
    with_packets,
    with_track,
)
from tests.support.api import digest_header, warnings_of
from tests.support.media import FRAGMENTED, need, real
from tests.support.ways import WAYS, by_tus, tus_file, tus_patch

POINTS = drive([50, 51, 52, 53], lat=-33.9, lon=-70.6)


def assert_are(found, points, has_speed=True):
    assert [fix["t_ms"] for fix in found] == [1000 * n for n in range(len(points))]
    places = [value for point in points for value in point[1:3]]
    assert [fix[n] for fix in found for n in ("lat", "lon")] == pytest.approx(places, abs=2e-5)
    speeds = [fix["speed_kph"] for fix in found[not has_speed :]]
    assert speeds == pytest.approx([point[3] for point in points[not has_speed :]], abs=1)


@pytest.mark.parametrize(
    ("name", "count", "first", "last", "force_count"),
    [
        ("viofo-a119v3.TS", 10, (50, 30), (50.000903, 30.000899), 0),
        ("beferich-j18-trailer.mp4", 180, (48.1, -2.1), (48.100179, -2.100179), 0),
        ("thinkware-f200.mp4", 10, (50, 30), (50.0009, 30.0009), 96),
        ("viofo-a119mini2.mp4", 4, (50, 30), (50.000301, 30.000301), 0),
        ("novatek-2e-drive730.mp4", 3, (50, 30), (50.000203, 30.000199), 0),
        ("vantrue-n2x.mp4", 3, (50, 30), (50.0002, 30.0002), 0),
        ("70mai-embedded.mp4", 12, (50, 30), (50.0022, 30), 0),
        ("iphone-meta.mov", 1, (27.1281, 100.2508), (27.1281, 100.2508), 0),
        ("android-meta.mp4", 1, (27.2939, 112.6932), (27.2939, 112.6932), 0),
        ("gopro-hero8-trimmed.mp4", 0, (), (), 20),  # its receiver says that it has no fix
        ("juscar.TS", 0, (), (), 0),  # its positions are all zero
        ("sony-a7m3.mts", 0, (), (), 0),
    ],
)
async def test_a_real_file_gives_its_fixes(api, name, count, first, last, force_count):
    file = await api.settled(await by_tus(api, dashcam(name).read_bytes()))
    found = await telemetry(api, file)
    places = [(fix["lat"], fix["lon"]) for fix in found["fixes"]]
    assert (len(places), len(found["accelerations"])) == (count, force_count)
    assert sum(places[:1] + places[-1:], ()) == pytest.approx((*first, *last), abs=2e-6)
    assert "telemetry_unreadable" not in warnings_of(file)


async def test_real_sidecars_give_their_readings(api):
    car, drone = await stored(api, picture(10)), await stored(api, picture())
    for file, name in (
        (car, "blackvue-dr550.gps"),
        (car, "blackvue-dr550.3gf"),
        (drone, "dji-air2s.srt"),
    ):
        (await attach(api, file["id"], name, dashcam(name).read_bytes())).ok(201)
    found, flown = await telemetry(api, car), await fixes(api, drone)
    assert [fix["at"][11:19] for fix in found["fixes"]] == [f"06:03:{s}" for s in range(29, 37)]
    assert (found["fixes"][0]["speed_kph"], found["fixes"][0]["course_deg"]) == (88.9, 145.2)
    assert len(found["accelerations"]) == 50
    assert found["accelerations"][0] == {"t_ms": 0, "x": 0.023, "y": -0.133, "z": 0.914}
    assert [(fix["lat"], fix["lon"]) for fix in flown[::16]] == [
        (41.424724, 2.234156),
        (41.42473, 2.234102),
    ]
    assert len(flown) == 17


def second_opinion(path):
    def values(tag):
        lines = subprocess.check_output(["exiftool", "-ee", "-n", "-a", "-G3", "-s", tag, path])
        return [float(line.split()[-1]) for line in lines.splitlines() if b"[Doc" in line]

    return list(zip(*map(values, ("-GPSLatitude", "-GPSLongitude", "-GPSSpeed")), strict=True))


async def test_a_gopro_is_filed_by_its_satellites_and_agrees_with_exiftool(api):
    need(shutil.which("exiftool"), "exiftool")
    file = await stored(api, (path := real("gopro-gps-timecode-tracks.mp4")).read_bytes())
    assert (file["recorded_at"], file["clock_source"]) == ("2019-11-18T23:45:14.000Z", "satellite")
    theirs, found = second_opinion(path), await telemetry(api, file)
    assert len(found["fixes"]) == len(theirs) > 150
    for fix, (lat, lon, m_per_s) in zip(found["fixes"], theirs, strict=True):
        assert (fix["lat"], fix["lon"]) == (lat, lon)
        assert fix["speed_kph"] == pytest.approx(m_per_s * 3.6, abs=0.01)
    assert (
        0.8 < sum(each["z"] for each in found["accelerations"]) / len(found["accelerations"]) < 1.2
    )


def garmin_degrees(point):
    return [round(each * 2**31 / 180) for each in point[1:3]]


def garmin_cue(point):
    return (
        b"PNDM" + bytes(4) + struct.pack(">H2x2i", round(point[3] / 1.609), *garmin_degrees(point))
    )


def garmin_box():
    head = bytes.fromhex("9b630f8d637440ec8204bc5ff5091728") + bytes(17)
    times_s = [int(point[0].timestamp()) + 2_082_844_800 for point in POINTS]
    rows = (
        (at, round(p[3] / 1.609), *garmin_degrees(p)) for at, p in zip(times_s, POINTS, strict=True)
    )
    return box(b"uuid", head + b"".join(struct.pack(">IH6x2i", *row) for row in rows))


def in_moov(data, more):
    at = data.rindex(b"moov") - 4
    return data[:at] + box(b"moov", data[at + 8 :] + more)


def camm(point):
    gps_s = point[0].timestamp() - 315_964_800 + 18
    return struct.pack("<2Hdi2d7f", 0, 6, gps_s, 3, *point[1:3], 0, 0, 0, 0, point[3] / 3.6, 0, 0)


def nextbase(point):
    forces = bytes(20) + struct.pack("<3i", 640, 1280, 0)
    return b"\x01\x20" + forces + f"${rmc(point)}".encode().ljust(256, b"\0")


def gps9(point):
    def item(key, kind, size, data):
        return struct.pack(">4scBH", key, kind, size, len(data) // size) + data

    since = point[0] - START.replace(year=2000, month=1, day=1, hour=0, minute=0)
    values = (
        point[1] * 1e7,
        point[2] * 1e7,
        0,
        point[3] / 0.0036,
        0,
        since.days,
        since.seconds * 1000,
    )
    scales = struct.pack(">9i", 10**7, 10**7, 1000, 1000, 100, 1, 1000, 100, 1)
    row = struct.pack(">7i2H", *map(round, values), 150, 3)
    stream = item(b"SCAL", b"l", 4, scales) + item(b"GPS9", b"?", 32, row)
    return item(b"DEVC", b"\0", 4, item(b"STRM", b"\0", 4, stream))


def blackvue_box():
    lines = "".join(f"[{int(p[0].timestamp() + 3600) * 1000}]${rmc(p)}\n" for p in POINTS)
    parts = box(b"cprt", b"Pittasoft") + box(b"gps ", lines.encode() + bytes(99))
    return box(b"free", parts + box(b"3gf ", struct.pack(">I3h", 0, 128, 0, 64) + b"\xff" * 10))


def mai_box():
    def row(second, point):
        lat, lon = (
            round((abs(each) // 1 * 100 + abs(each) % 1 * 60) * 1000) for each in point[1:3]
        )
        return struct.pack("<4Icici10x", 1, 1, second, point[3] * 1000, b"S", lat, b"W", lon)

    return box(b"GPS ", b"".join(row(*each) for each in enumerate(POINTS)))


def ligo(point):
    at, lat, lon, speed_kph = point
    return f"{at:%Y/%m/%d %H:%M:%S} S:{-lat:.6f} W:{-lon:.6f} {speed_kph:.1f} km/h".encode()


def tesla_sei(point):
    body = b"BBBi\x08\x01\x25" + struct.pack(
        "<fBdBd", point[3] / 3.6, 0x59, point[1], 0x61, point[2]
    )
    unit = b"\x06\x05" + bytes([len(body)]) + body.replace(b"\0\0", b"\0\0\3") + b"\x80"
    return struct.pack(">I", len(unit)) + unit


def tesla():
    """With an SEI message before each picture."""

    out = io.BytesIO()
    with av.open(io.BytesIO(picture())) as source, av.open(out, "w", "mp4") as target:
        video = target.add_stream_from_template(source.streams.video[0])
        for number, old in enumerate(each for each in source.demux() if each.size):
            new = av.Packet(tesla_sei(POINTS[number // 10]) * (number % 10 == 0) + bytes(old))
            new.pts, new.dts, new.duration, new.time_base = (
                old.pts,
                old.dts,
                old.duration,
                old.time_base,
            )
            new.stream, new.is_keyframe = video, old.is_keyframe
            target.mux(new)
    return out.getvalue()


MADE = {  # the recording, and whether it has a satellite's time
    "Novatek": (lambda: with_blocks(created(), [*map(novatek_block, POINTS)]), True),
    "Novatek, newer": (
        lambda: with_blocks(created(), [novatek_block(p, 16) for p in POINTS]),
        True,
    ),
    "Novatek in TS": (
        lambda: with_packets(picture(suffix="ts"), map(novatek_record, POINTS)),
        False,
    ),
    "LigoGPS in TS": (lambda: with_packets(picture(suffix="ts"), map(ligo, POINTS)), False),
    "LigoGPS": (lambda: picture() + b"".join(ligo(p).ljust(132, b"\0") for p in POINTS), False),
    "BlackVue": (lambda: created() + blackvue_box(), True),
    "70mai Pro": (lambda: picture() + mai_box(), False),
    "Thinkware": (
        lambda: with_track(picture(), [cue(f"gsensori,4,512,0,0,9;{rmc(p)}") for p in POINTS]),
        True,
    ),
    "Nextbase": (lambda: with_track(picture(), map(nextbase, POINTS)), True),
    "Garmin": (lambda: with_track(picture(), map(garmin_cue, POINTS), b"text"), False),
    "Garmin DriveAssist": (lambda: in_moov(picture(), garmin_box()), True),
    "CAMM": (lambda: with_track(picture(), map(camm, POINTS), b"camm"), True),
    "GoPro GPS9": (lambda: with_track(picture(), map(gps9, POINTS), b"gpmd"), True),
    "Tesla": (tesla, False),
}


@pytest.mark.parametrize("name", MADE)
async def test_a_made_file_gives_its_fixes(api, name):
    make, has_time = MADE[name]
    file = await ready(api, await by_tus(api, make(), 3000))
    assert_are(await fixes(api, file), POINTS)
    assert (warnings_of(file), file["clock_source"] == "satellite") == ([], has_time)
    assert not has_time or file["recorded_at"] == "2026-03-01T13:03:00.000Z"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("flags", [FRAGMENTED, "frag_keyframe"])
async def test_fragments_give_their_fixes_by_every_way_in(api, way, flags):
    data = with_track(picture(), map(camm, POINTS), b"camm", options={"movflags": flags})
    assert_are(await fixes(api, await ready(api, await WAYS[way](api, data, 5000))), POINTS)


async def test_fixes_and_the_time_are_there_in_mid_upload(api):
    blocks = [novatek_block(point) for point in drive([50] * 12)]
    data = with_blocks(created(seconds=12), blocks)
    moov_at, file_id = data.rindex(b"moov") - 4, await tus_file(api, len(data))
    sent = await api.send(
        "PUT",
        f"/files/{file_id}/moov",
        digest_header(data[moov_at:]) | {"Upload-Offset": str(moov_at)},
        data=data[moov_at:],
    )
    assert (sent.status, (await tus_patch(api, file_id, 0, data[: moov_at // 2])).status) == (
        204,
        204,
    )
    file = await api.file(file_id)
    assert (file["status"], file["recorded_at"]) == ("receiving", "2026-03-01T13:03:00.000Z")
    assert len(await fixes(api, file)) >= file["watermark_ms"] // 1000 - 1 >= 3


async def test_a_rebuilt_file_has_its_fixes(api):
    await stored(api, picture(), stream="van")
    assert len(await fixes(api, await stored(api, unfinished(driven([50] * 8)), stream="van"))) >= 6


@pytest.mark.parametrize(
    ("data", "format_name", "count"),
    [
        (
            lambda: with_track(picture(), [gps9(POINTS[0]), gps9(POINTS[1])[:-9]], b"gpmd"),
            "GoPro",
            1,
        ),
        (lambda: with_track(picture(), [b"FMAS and so on"], b"gpmd"), "GoPro", 0),
        (lambda: with_blocks(picture(), [box(b"free", b"GPS " + b"\xaa" * 300)] * 3), "Novatek", 0),
        (lambda: picture() + b"LIGOGPSINFO\0\0\0\0\5\1\0\0\0####" + b"\x69" * 300, "LigoGPS", 0),
    ],
)
async def test_broken_or_unknown_telemetry_is_a_warning_that_names_it(
    api, data, format_name, count
):
    file = await stored(api, data())
    (warning,) = file["warnings"]
    assert (warning["code"], len(await fixes(api, file))) == ("telemetry_unreadable", count)
    assert format_name in warning["message"]


def srt(points):
    cues = (
        f"{n + 1}\n00:00:{n:02},000 --> 00:00:{n + 1:02},000\n"
        f"[latitude: {lat}] [longitude: {lon}]\n\n"
        for n, (_, lat, lon, _) in enumerate(points)
    )
    return "".join(cues).encode()


async def test_a_makers_own_sentence_in_a_log_is_passed_over(api):
    file_id, settings = await api.new_file(), b"$PGRMC,A,218.8,100,,,,,,A,3,1,2,4,30*50\r\n"
    (await attach(api, file_id, "a.nmea", settings + nmea(POINTS))).ok(201)
    assert_are(await fixes(api, {"id": file_id}), POINTS)


@pytest.mark.parametrize(("name", "write"), [("a.nmea", nmea), ("A.GPX", gpx), ("a.SRT", srt)])
async def test_a_sidecar_reads_the_same_however_it_was_saved(api, name, write):
    text = write(POINTS).decode()
    saved = [text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")]
    for data in (*saved, text.replace("\n", "\r").rstrip().encode()):
        file_id = await api.new_file()
        (await attach(api, file_id, name, data)).ok(201)
        assert_are(await fixes(api, {"id": file_id}), POINTS, has_speed=write is nmea)
        assert (await api.file(file_id))["warnings"] == []


async def test_readings_without_a_fix_are_left_out_and_keep_their_time(api):
    log = "".join(f"${rmc(point, 'VVAA'[n])}\n" for n, point in enumerate(POINTS))
    (await attach(api, file_id := await api.new_file(), "a.nmea", log.encode())).ok(201)
    assert [fix["t_ms"] for fix in await fixes(api, {"id": file_id})] == [2000, 3000]
    assert datetime.fromisoformat((await api.file(file_id))["recorded_at"]) == START


async def test_an_events_place_counts_only_where_there_is_no_route(api):
    event = json.dumps({"est_lat": "52.5", "est_lon": "13.4"}).encode()
    for data, count in ((picture(), 1), (tesla(), 4)):
        (await attach(api, (file := await stored(api, data))["id"], "event.json", event)).ok(201)
        assert len(await fixes(api, file)) == count
