"""Reading telemetry and sidecars back, finding files by place, and keeping both private."""

import csv
import io
from xml.etree import ElementTree

import pytest
from sqlalchemy import func, select

from store.database import Reader, schema
from tests.features.recordings.support import H264, TWO_CAMERAS, made, stored_bytes
from tests.features.telemetry.support import (
    attach,
    drive,
    driven,
    fixes,
    nmea,
    picture,
    stored,
    telemetry,
)
from tests.features.telemetry.test_formats import MADE
from tests.support.api import warnings_of


async def logged(api, points, **facts):
    """A file that has only a sidecar."""
    file = (await api.post("/files/fragmented", {"filename": "<a&b>.mp4", **facts})).ok(201)
    (await attach(api, file["id"], "a.nmea", nmea(points))).ok(201)
    return file


async def near(api, lat, lon, metres, **query):
    return await api.every("/files", near=f"{lat},{lon},{metres}", **query)


async def test_pages_spans_and_files_give_the_same_fixes(api, client):
    file = await logged(api, drive([36] * 700))
    everything = await fixes(api, file)
    assert everything[1] == {
        **{"t_ms": 1000, "at": "2026-03-01T13:03:01.000Z", "lat": 52.50009, "lon": 13.4},
        **{"speed_kph": 36, "course_deg": 0},
    }
    assert await api.every(f"/files/{file['id']}/telemetry", "fixes") == everything
    assert (await client.get_file_telemetry(file["id"]))["fixes"] == everything
    assert await fixes(api, file, start_ms=29_000, end_ms=331_000) == everything[29:331]
    table = await api.download(f"/files/{file['id']}/telemetry", format="csv", start_ms=1000)
    rows = list(csv.DictReader(io.StringIO(table.decode())))
    assert (len(rows), rows[0]["at"], float(rows[0]["lat"])) == (699, everything[1]["at"], 52.50009)
    track = ElementTree.fromstring(
        await api.download(f"/files/{file['id']}/telemetry", format="gpx")
    )
    points = track.findall(".//{*}trkpt")
    assert [float(each.get("lat")) for each in points] == [fix["lat"] for fix in everything]
    assert track.find(".//{*}name").text == "<a&b>.mp4"


async def test_a_search_by_place_says_when_each_file_was_nearest(api):
    points = drive([72] * 100)  # 2 km to the north
    passing, _ = await logged(api, points), await logged(api, drive([72] * 9, lon=13.41))
    for metres in (40, 600):
        (found,) = await near(api, points[70][1], 13.4005, metres)
        nearest = {"t_ms": 70_000, "at": "2026-03-01T13:04:10.000Z", "distance_m": 33.8}
        assert (found["id"], found["nearest"]) == (passing["id"], nearest)
    assert await near(api, points[70][1], 13.4005, 30) == []
    assert len(await near(api, 52.9, 13.4, 100_000)) == 2


@pytest.mark.parametrize(("lat", "lon"), [(-16.8, 179.9999), (0.0001, -0.0001), (89.99, 10)])
async def test_a_search_reaches_over_the_edges_of_the_grid(api, lat, lon):
    await logged(api, drive([0], lat=lat, lon=lon))
    assert len(await near(api, lat - 0.0002, -lon, 500)) == 1


async def test_a_search_pages_through_cameras_that_use_anothers_fixes(api):
    ids = []
    for stream in ("truck", "van"):
        ids += [(await stored(api, driven([50] * 4), stream=stream, camera="front"))["id"]]
        facts = {"stream": stream, "camera": "cabin", "recorded_at": "2026-03-01T13:02:58Z"}
        ids += [(await stored(api, picture(), **facts))["id"]]
    await stored(api, picture(), stream="van", recorded_at="2026-03-01T13:05:00Z")
    found, cursor = [], ""
    while cursor is not None:
        page = await api.read("/files", near="52.5,13.4,10", limit=1, cursor=cursor)
        found, cursor = found + page["data"], page["next_cursor"]
    assert [(f["id"], f["nearest"]["t_ms"]) for f in found] == [
        (ids[n], n % 2 * 2000) for n in (2, 3, 0, 1)
    ]
    assert [f["id"] for f in await near(api, 52.5, 13.4, 10, camera="cabin", stream="t*")] == [
        ids[1]
    ]


@pytest.mark.parametrize("text", ["52.5,13.4", "91,0,5", "nan,0,5", "0,0,0", "0,0,100001", "here"])
async def test_a_place_that_cannot_be_used_is_refused(api, text):
    assert (await api.get("/files", near=text)).refusal == (422, "invalid_request")


async def test_attachments_are_kept_once_counted_and_shared_by_the_cameras(api):
    file = await stored(api, made("mp4", H264, maps=TWO_CAMERAS))
    other, before = {"id": file["sibling_file_ids"][0]}, await stored_bytes(api)
    short, whole = nmea(drive([36] * 2)), nmea(drive([36] * 4))
    first = (await attach(api, file["id"], "a.nmea", short)).ok(201)
    assert (await attach(api, other["id"], "a.nmea", short)).ok(200) == first
    second = (await attach(api, other["id"], "a.nmea", whole)).ok(201)
    path = f"/files/{other['id']}/attachments"
    assert await api.every(path) == [first, second]
    assert [await api.download(f"{path}/{each}") for each in (first["id"], "a.nmea")] == [
        short,
        whole,
    ]
    assert (len(await fixes(api, other)), await stored_bytes(api)) == (
        4,
        before + len(short + whole),
    )
    assert (await api.file(other["id"]))["recorded_at"] == "2026-03-01T13:03:00.000Z"
    assert (await api.get(f"{path}/b.nmea")).refusal == (404, "attachment_not_found")


async def test_a_sidecar_that_cannot_be_read_is_kept_with_a_warning(api):
    file = await stored(api, picture())
    (await attach(api, file["id"], "a.srt", b"1\n00:00:00,000 --> 00:00:01,000\nHello\n")).ok(201)
    assert warnings_of(await api.file(file["id"])) == []
    for name in ("a.gpx", "a.gps"):
        (await attach(api, file["id"], name, b"<gpx><trk>")).ok(201)
    (warning,) = (await api.file(file["id"]))["warnings"]
    assert [word in warning["message"] for word in ("GPX", "NMEA")] == [True, True]
    assert await api.download(f"/files/{file['id']}/attachments/a.gpx") == b"<gpx><trk>"


async def test_location_is_audited_and_goes_with_a_delete(api, store):
    file = await logged(api, drive([36] * 4), stream="truck")
    cabin = await stored(api, picture(), stream="truck", recorded_at="2026-03-01T13:03:00Z")
    assert await fixes(api, cabin)
    await telemetry(api, file)
    await near(api, 52.5, 13.4, 10)
    await api.download(f"/files/{file['id']}/attachments/a.nmea")
    entries = await api.every("/audit", action="file.fetched", file_id=file["id"])
    assert {each["details"]["form"] for each in entries} == {"telemetry", "place", "attachment"}
    (await api.post(f"/files/{file['id']}/delete")).ok()
    for table in (schema.telemetry, schema.places, schema.attachments):
        assert not await store.database.read(Reader.value, select(func.count()).select_from(table))
    assert (await near(api, 52.5, 13.4, 10), await fixes(api, cabin)) == ([], [])
    assert (await api.get(f"/files/{file['id']}/telemetry")).refusal == (409, "file_deleted")


@pytest.mark.parametrize("name", ["Novatek", "Tesla", "CAMM"])
async def test_a_redacted_copy_has_no_location(api, name):
    file = await stored(api, MADE[name][0](), stream="truck")
    zone = {
        "kinds": ["plate"],
        "zones": [{"x": 0, "y": 0, "w": 0.1, "h": 0.1}],
        "unchecked": "keep",
    }
    steps = {
        "check": {"type": "probe"},
        "copy": {"type": "redact_render", "needs": ["check"], "with": zone},
    }
    await api.succeeded(await api.start(steps, file["id"]))
    (copy,) = await api.every("/files", source_file_id=file["id"])
    assert (
        await fixes(api, copy)
        == await fixes(api, await stored(api, await api.content(copy["id"])))
        == []
    )
    assert (await attach(api, copy["id"], "a.nmea", nmea(drive([36])))).status == 409
