"""When a recording was made, by the best that it and its neighbours show."""

from datetime import timedelta

import pytest

from tests.features.recordings.support import H264, TWO_CAMERAS, box, dashcam, made, ready
from tests.features.telemetry.support import (
    START,
    attach,
    created,
    drive,
    driven,
    fixes,
    gpx,
    novatek_block,
    novatek_record,
    patch,
    picture,
    stored,
    with_blocks,
    with_packets,
)
from tests.features.telemetry.test_formats import in_moov
from tests.support.ways import by_tus

BERLIN = {"timezone": "Europe/Berlin"}
OF_GOPRO = box(b"udta", box(b"FIRM", b"HD8.01"))


def dashcam_bytes(name):
    return lambda: dashcam(name).read_bytes()


def dated(file):
    return file["recorded_at"] and file["recorded_at"][:19], file["clock_source"]


async def sent(api, data, filename="a.mp4", **facts):
    return await ready(api, await by_tus(api, data, filename=filename, **facts))


@pytest.mark.parametrize(
    ("data", "filename", "facts", "expected"),
    [
        (picture, "a.mp4", BERLIN, (None, None)),
        (created, "a.mp4", BERLIN, ("2026-03-01T14:03:00", "header")),
        (created, "2026_0301_140300_001F.MP4", BERLIN, ("2026-03-01T13:03:00", "filename")),
        (
            picture,
            "2026_0409_094539_001F.MP4",
            {"timezone": "-07:00"},
            ("2026-04-09T16:45:39", "filename"),
        ),
        (picture, "PXL_20260301_140300123.mp4", BERLIN, ("2026-03-01T14:03:00", "filename")),
        (
            lambda: in_moov(created(), OF_GOPRO),
            "a.mp4",
            BERLIN,
            ("2026-03-01T13:02:56", "local_time"),
        ),
        # A Vantrue stamps the end, and with no zone the header is all there is.
        (created, "20260301_140256_00349_N_A.MP4", {}, ("2026-03-01T14:02:56", "header")),
        (
            lambda: created(options="-movflags use_metadata_tags -metadata com.android.version=14"),
            "VID_20260301_230256.mp4",  # in a zone that is not the sender's
            BERLIN,
            ("2026-03-01T14:02:56", "header"),
        ),
        (
            lambda: driven([50] * 4),
            "2026_0301_090000_001F.MP4",
            BERLIN,
            ("2026-03-01T13:03:00", "satellite"),
        ),
        (
            lambda: driven([50] * 4),
            "a.mp4",
            {"recorded_at": "2025-01-01T00:00Z"},
            ("2025-01-01T00:00:00", "told"),
        ),
        (
            lambda: with_packets(picture(suffix="ts"), map(novatek_record, drive([50] * 4))),
            "a.ts",
            BERLIN,
            ("2026-03-01T12:03:00", "local_time"),
        ),
        (  # this model's records are on its own clock
            lambda: with_blocks(picture(), [novatek_block(p, 16) for p in drive([50] * 4)]),
            "20260301130300_000001.MP4",
            BERLIN,
            ("2026-03-01T12:03:00", "filename"),
        ),
        (
            dashcam_bytes("iphone-meta.mov"),
            "a.mov",
            BERLIN,
            ("2019-02-12T07:27:12", "creation_date"),
        ),
        (dashcam_bytes("sony-a7m3.mts"), "a.mts", {}, ("2019-04-24T20:24:00", "creation_date")),
        (dashcam_bytes("android-meta.mp4"), "a.mp4", BERLIN, ("2024-02-03T07:05:36", "header")),
    ],
)
async def test_the_best_source_dates_a_file(api, data, filename, facts, expected):
    assert dated(await sent(api, data(), filename, **facts)) == expected


async def test_a_file_with_no_fix_takes_its_neighbours_offset_whichever_comes_first(api):
    facts = {"stream": "truck", "timezone": "America/Denver"}
    before = await sent(api, picture(), "2026_0301_140000_001F.MP4", **facts)
    assert dated(before) == ("2026-03-01T21:00:00", "filename")
    await sent(api, driven([50] * 4), "2026_0301_140307_002F.MP4", **facts)
    rear = await sent(api, picture(), "2026_0301_140307_003R.MP4", **facts)
    assert dated(rear) == ("2026-03-01T13:03:00", "neighbour")
    assert dated(await api.file(before["id"])) == ("2026-03-01T12:59:53", "neighbour")
    elsewhere = await sent(api, picture(), "2026_0301_140307_003R.MP4", stream="van", **BERLIN)
    assert dated(elsewhere) == ("2026-03-01T13:03:07", "filename")
    assert dated(await sent(api, created(), **facts))[1] == "header"  # which is no local clock


async def test_a_neighbours_offset_is_not_carried_over_a_change_of_daylight_saving(api):
    start, facts = START.replace(day=29, hour=0, minute=50), {"stream": "truck", **BERLIN}
    await sent(api, driven([50] * 4, start=start), "2026_0329_015005_001F.MP4", **facts)
    later = await sent(api, picture(), "2026_0329_031005_002F.MP4", **facts)
    assert dated(later) == ("2026-03-29T01:10:00", "neighbour")


async def test_chapters_with_one_creation_time_follow_each_other(api):
    data, ids = in_moov(created(), OF_GOPRO), {}
    for chapter in (3, 1, 2):
        ids[chapter] = (await sent(api, data, f"GH0{chapter}0042.MP4", stream="bike", **BERLIN))[
            "id"
        ]
    files = [await api.file(ids[chapter]) for chapter in (1, 2, 3)]
    assert [dated(each)[0][11:] for each in files] == ["13:03:00", "13:03:04", "13:03:08"]
    assert [each["previous_file_id"] for each in files] == [None, ids[1], ids[2]]


async def test_a_track_of_the_whole_trip_is_cut_to_the_recording_and_moves_with_it(api):
    file = await sent(api, picture(), "2026_0301_140300_001F.MP4", **BERLIN)
    trip = drive([36] * 600, start=START - timedelta(seconds=100))
    (await attach(api, file["id"], "trip.gpx", gpx(trip))).ok(201)
    assert dated(await api.file(file["id"])) == ("2026-03-01T13:03:00", "filename")
    assert [fix["lat"] for fix in await fixes(api, file)] == [round(p[1], 7) for p in trip[100:104]]
    (await patch(api, file["id"], recorded_at="2026-03-01T13:04:00Z")).ok()
    assert (await fixes(api, file))[0]["lat"] == round(trip[160][1], 7)


async def test_a_recordings_own_track_dates_it(api):
    file = await stored(api, created())
    (await attach(api, file["id"], "a.gpx", gpx(drive([36] * 4)))).ok(201)
    assert dated(await api.file(file["id"])) == ("2026-03-01T13:03:00", "satellite")
    assert [fix["t_ms"] for fix in await fixes(api, file)] == [0, 1000, 2000, 3000]


async def test_the_file_before_is_the_same_cameras_by_recording_time(api):
    names, ids = ("140400_003F", "140300_001F", "140300_002R", "140400_004R"), {}
    for name in names:
        ids[name] = (await sent(api, picture(), f"2026_0301_{name}.MP4", stream="truck", **BERLIN))[
            "id"
        ]
    listed = {file["id"]: file["previous_file_id"] for file in await api.every("/files")}
    assert [listed[ids[name]] for name in names] == [ids[names[1]], None, None, ids[names[2]]]
    rear = await api.every("/files", camera="rear")
    assert [file["id"] for file in rear] == [ids[names[3]], ids[names[2]]]


async def test_a_correction_holds_for_the_recording_and_is_audited(api):
    file = await stored(api, made("mp4", H264, maps=TWO_CAMERAS), stream="van", labels={"a": "1"})
    changes = {"recorded_at": "2026-03-01T13:03:00.000Z", "stream": "truck", "labels": {"b": "2"}}
    edited = (await patch(api, file["id"], camera="front", **changes)).ok()
    other = await api.file(file["sibling_file_ids"][0])
    assert changes.items() <= edited.items() and changes.items() <= other.items()  # noqa: PT018
    assert (edited["camera"], other["camera"], other["clock_source"]) == ("front", "2", "edited")
    asked = {"stream": "truck", "label": "b=2", "recorded_from": "2026-03-01T13:03:03Z"}
    assert (len(await api.every("/files", **asked)), await api.every("/files", label="a")) == (
        2,
        [],
    )
    assert [each["name"] for each in await api.every("/streams")] == ["truck"]
    (entry,) = await api.every("/audit", action="file.edited", file_id=file["id"])
    before = {"recorded_at": None, "stream": "van", "labels": {"a": "1"}, "camera": "1"}
    assert entry["details"] == {"before": before, "after": changes | {"camera": "front"}}
    (await attach(api, file["id"], "a.gpx", gpx(drive([36] * 4, start=START.replace(day=9))))).ok(
        201
    )
    assert (await api.file(file["id"]))["recorded_at"] == changes["recorded_at"]
    assert (await patch(api, file["id"], stream=None)).ok()["stream"] is None


@pytest.mark.parametrize(
    "changes",
    [{"recorded_at": None}, {"recorded_at": "2026-03-01"}, {"camera": " "}, {"path": "a"}],
)
async def test_a_correction_that_cannot_be_used_is_refused(api, changes):
    assert (await patch(api, await api.new_file(), **changes)).refusal == (422, "invalid_request")


async def test_a_device_still_finds_a_file_that_was_moved_to_another_stream(api):
    device = api.using(
        (await api.post("/keys", {"scope": "ingest", "streams": ["van"]})).ok(201)["key"]
    )
    file = await stored(device, picture(), stream="van")
    assert (await patch(device, file["id"], stream="truck")).status == 403
    (await patch(api, file["id"], stream="truck")).ok()
    assert (await device.file(file["id"]))["stream"] == "truck"
