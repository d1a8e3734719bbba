"""`fragline sync` and `upload` on cards as cameras lay them out."""

import json

import pytest

from tests.features.telemetry.support import START, created, drive, fixes, nmea, picture, rmc
from tests.support.media import FRAGMENTED
from tests.support.processes import fragline
from tests.support.service import calling, serving

SENTRY = "TeslaCam/SentryClips/2026-03-01_15-00-09"


def unlike(number, at="14:03:00"):
    return created(f"2026-03-01T{at}Z", options=f"-vf hue=h={number * 10}")


def events_of(finished):
    return [json.loads(line) for line in finished.out.splitlines()]


async def described(api, file):
    names = [each["name"] for each in await api.every(f"/files/{file['id']}/attachments")]
    return file["camera"], file["labels"].get("kind"), file["recorded_at"][11:19], names


async def test_a_card_of_many_makes_needs_no_option_but_its_stream(api, card):
    card.variables["TZ"] = "Asia/Tokyo"  # the depot's, and not the truck's
    log = f"[1772380800000]${rmc(drive([50], start=START.replace(hour=15, minute=0))[0])}\n"
    for name, data in {
        "DCIM/Movie/2026_0301_140300_000001F.MP4": unlike(1),
        "DCIM/Movie/RO/2026_0301_140303_000004R.MP4": unlike(2),
        "TeslaCam/RecentClips/2026-03-01_15-00-00-back.mp4": unlike(3),
        f"{SENTRY}/2026-03-01_15-00-00-back.mp4": unlike(3),
        f"{SENTRY}/event.json": b'{"est_lat": "52.5", "est_lon": "13.4"}',
        "BlackVue/Record/20260301_160000_PF.mp4": unlike(4),
        "BlackVue/Record/20260301_160000_P.GPS": log.encode(),
        "BlackVue/Record/20260301_160000_PF.thm": b"a thumbnail",
    }.items():
        card.write(name, data)
    events = events_of(await card.sync_once("--stream", "truck", "--json"))
    passed_over = [each["path"] for each in events if each["event"] == "passed_over"]
    assert passed_over == [str(card.root / "BlackVue/Record/20260301_160000_PF.thm")]
    assert {file["path"]: await described(api, file) for file in await card.files()} == {
        "DCIM/Movie/2026_0301_140300_000001F.MP4": ("front", "normal", "13:03:00", []),
        "DCIM/Movie/RO/2026_0301_140303_000004R.MP4": ("rear", "event", "13:03:03", []),
        f"{SENTRY}/2026-03-01_15-00-00-back.mp4": ("rear", "event", "14:00:00", ["event.json"]),
        "BlackVue/Record/20260301_160000_PF.mp4": (
            "front",
            "parking",
            "15:00:00",
            ["20260301_160000_P.GPS"],
        ),
    }
    assert events_of(await card.sync_once("--stream", "truck", "--json")) == []


async def test_a_recording_that_is_locked_or_gets_a_sidecar_later_is_not_sent_again(api, card):
    path = card.write("Movie/2026_0301_140300_000001F.MP4", picture())
    await card.sync_once("--timezone", "Europe/Berlin")
    path.rename(card.write(f"Movie/RO/{path.name}", b""))
    card.write(f"Movie/RO/{path.stem}.nmea", nmea(drive([50] * 4)))
    assert (await card.sync_once("--delete")).status == 0
    (file,) = await card.files()
    assert await described(api, file) == ("front", "event", "13:03:00", [f"{path.stem}.nmea"])
    assert (file["path"], len(await fixes(api, file))) == (f"Movie/RO/{path.name}", 4)
    assert [each.suffix for each in card.root.rglob("*.*")] == [".nmea"]


async def test_the_repeated_hour_is_told_apart_by_the_cards_counter(api, card):
    for number, time in enumerate(("021000", "025900", "020000", "021000")):
        card.write(f"2026_1025_{time}_00000{number}F.MP4", unlike(number))
    await card.sync_once("--timezone", "Europe/Berlin")
    files = sorted(await card.files(), key=lambda file: file["filename"][-6:])
    assert [file["recorded_at"][11:16] for file in files] == ["00:10", "00:59", "01:00", "01:10"]


async def test_a_pattern_describes_another_card_and_a_dry_run_sends_nothing(api, card):
    card.write("Emergency/01.03.26 140300-Side.mp4", picture())
    card.write("notes.txt", b"!")
    options = ("--pattern", "{kind}/{time:%d.%m.%y %H%M%S}-{camera}.MP4", "--timezone", "+01:00")
    read, other = events_of(await card.sync_once(*options, "--dry-run", "--json"))
    assert (read["camera"], read["kind"], read["time"]) == (
        "Side",
        "event",
        "2026-03-01T14:03:00+01:00",
    )
    assert (other, await card.files()) == ({"event": "passed_over", "path": "notes.txt"}, [])
    assert "passed over" in (await card.sync_once("--dry-run")).out
    await card.sync_once(*options)
    assert await described(api, (await card.files())[0]) == ("Side", "event", "13:03:00", [])


@pytest.mark.parametrize(
    "options", [("--pattern", "{when}.mp4"), ("--timezone", "Europe/Atlantis")]
)
async def test_a_pattern_or_zone_that_cannot_be_used_is_one_line(card, options):
    assert options[1] in (await card.sync_once(*options)).only_error


@pytest.mark.parametrize(
    ("suffix", "options"), [("ts", ""), ("mp4", ""), ("mp4", f"-movflags {FRAGMENTED}")]
)
async def test_a_file_with_no_time_in_it_has_one_from_its_first_window(api, card, suffix, options):
    card.write(f"a.{suffix}", picture(12, options, suffix), START.timestamp() + 12)
    async with serving(lambda _: {}) as service:
        endpoint = await api.register("/pipeline-endpoints", service)
        pipeline = await api.new_pipeline({"model": calling(endpoint.id, 1000)})
        await card.sync_once("--run", pipeline, "--limit-rate", "80k")
    first = min(service.heard, key=lambda each: each.index)
    assert first["file"]["status"] == "receiving"
    assert first["window"]["started_at"][:19] == "2026-03-01T13:03:00"
    assert (await card.files())[0]["clock_source"] == "modified"


async def test_the_commands_upload_correct_find_and_export(api, card):
    async def run(*words):
        return await fragline(*words, env=card.variables)

    path = card.write("Event/20260301_140300_00349_N_B.MP4", picture())
    card.write(f"Event/{path.stem}.nmea", log := nmea(drive([50] * 4)))
    file = (await run("upload", path, "--label", "a=1", "--json")).json["file"]
    assert await described(api, file) == ("cabin", "event", "13:03:00", [f"{path.stem}.nmea"])
    edited = await run(
        "files",
        "edit",
        file["id"],
        "--camera",
        "rear",
        "--label",
        "b=2",
        "--unlabel",
        "a",
        "--json",
    )
    assert edited.json["labels"] == {"kind": "event", "b": "2"}
    assert (
        "0 m away at 0:00"
        in (await run("files", "list", "--near", "52.5,13.4,50", "--camera", "rear")).out
    )
    assert (await run("files", "telemetry", file["id"], "--format", "gpx")).out.count("<trkpt") == 4
    assert (
        await run("files", "attachment", file["id"], f"{path.stem}.nmea", "-o", "-")
    ).out == log.decode()
