import asyncio
import glob
import json
import os
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from fragline import AsyncClient
from fragline.sync.card import Card as SyncedCard
from fragline.sync.folder import Folder
from fragline.sync.ledger import Ledger
from fragline.sync.sender import Sender
from fragline.sync.syncer import Syncer
from fragline.upload import growing
from fragline.upload.link import Uplink
from fragline.upload.local_file import fingerprint_of, has_writer
from fragline.upload.transfer import Facts
from tests.features.custody.support import damage_fragment
from tests.support import boxes
from tests.support.api import running, until, warnings_of
from tests.support.judge import ffmpeg
from tests.support.media import clip, need_ffmpeg, real, split
from tests.support.processes import fragline, spawn

INIT, BODIES = split(clip(audio=False))


class Card:
    def __init__(self, api, folder):
        self.api, self.root, self.state = api, folder / "card", folder / "state"
        self.root.mkdir()
        self.variables = {"FRAGLINE_HOST": api.url, "FRAGLINE_TOKEN": api.key}
        self.variables["XDG_STATE_HOME"] = str(self.state)
        self.processes = []

    def write(self, name, data, written_s=None):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if written_s:
            os.utime(path, (written_s, written_s))
        return path

    async def sync_once(self, *options):
        return await fragline(
            "sync", self.root, "--once", "--idle-s", 0, *options, env=self.variables
        )

    async def start(self, *options):
        self.processes.append(await spawn("sync", self.root, *options, env=self.variables))
        return self.processes[-1]

    async def stored(self):
        """Each file's bytes, oldest first."""
        return [await self.api.content(file["id"]) for file in await self.files()]

    async def files(self, **query):
        return (await self.api.every("/files", **query))[::-1]

    async def has_begun(self):
        async def look():
            return [file for file in await self.files(status="receiving") if file["watermark_ms"]]

        return (await until(look))[0]

    async def has(self, count, **wanted):
        async def look():
            files = await self.files()
            return len(files) == count and wanted.items() <= files[-1].items() and files

        return await until(look)


@pytest.fixture
async def card(api, tmp_path):
    card = Card(api, tmp_path)
    yield card
    for process in card.processes:
        if process.returncode is None:
            process.kill()
        assert b"Traceback" not in (await process.communicate())[1]


async def test_each_recording_is_sent_once_in_order_as_it_is_and_gets_a_run(api, card):
    pipeline = await api.new_pipeline({"a": {"type": "probe"}})
    gopro = real("gopro-gps-timecode-tracks.mp4").read_bytes()
    recordings = [clip(), gopro, clip(2, movflags="")]
    for number, name in enumerate(["Z.MP4", "DCIM/100/Fahrt ü.mov", "a.mp4"]):
        card.write(name, recordings[number], 1_772_373_780 + 60 * number)
    for litter in ("._a.mp4", ".Trashes/b.mp4", "a.THM", "notes.txt"):
        card.write(litter, clip(1))
    card.write("next.mp4", b"")
    options = ("--run", pipeline, "--stream", "van", "--label", "depot=north")
    assert (await card.sync_once(*options)).status == 0

    files = await card.files(stream="van", label="depot=north", status="ready")
    assert [file["filename"] for file in files] == ["Z.MP4", "Fahrt ü.mov", "a.mp4"]
    # The GoPro's was recorded years before the others.
    assert [file["previous_file_id"] for file in files] == [files[1]["id"], None, files[0]["id"]]
    # The first has no time in it, so it is dated back from when it was last written.
    assert files[0]["recorded_at"].startswith("2026-03-01T14:02:53.9")
    assert files[1]["recorded_at"] < "2020"

    (card.root / "a.mp4").rename(card.root / "DCIM" / "a.mp4")
    os.utime(card.root / "Z.MP4", (1, 1))
    assert (await card.sync_once(*options)).err == ""
    assert (await card.sync_once(*options, "--state", card.state / "new.db")).status == 0
    assert await card.stored() == recordings
    assert len(await api.every("/pipeline-runs")) == 3
    assert len(list(card.root.rglob("*.[mM]*"))) == 6


async def test_it_follows_the_one_being_written_over_a_kill_and_a_loop(api, card):
    path, process = card.write("0001.mp4", INIT + BODIES[0]), await card.start("--idle-s", 60)

    async def grow_until_followed():
        with path.open("ab") as file:
            file.write(boxes.box(b"free"))
        return await card.files()

    await until(grow_until_followed)
    with path.open("ab") as file:
        file.write(BODIES[1])
    await card.has(1, watermark_ms=2000)
    process.send_signal(signal.SIGKILL)
    await process.wait()
    with path.open("ab") as file:
        file.write(b"".join(BODIES[2:]))
    first, _ = path.read_bytes(), await card.start("--idle-s", 1, "--json")
    await events_until(card.processes[-1], "ready", 1)
    await card.has(1, status="ready")

    card.write("0001.mp4", second := clip(cuts=(15,)))
    await events_until(card.processes[-1], "ready", 1)
    assert await card.stored() == [first, second]
    assert "Another sync" in (await card.sync_once()).only_error


async def test_one_that_was_written_over_halfway_keeps_what_came_and_is_sent_anew(api, card):
    card.write("a.mp4", first := boxes.weighty(0, 20, 20_000))
    process = await card.start("--idle-s", 0, "--limit-rate", "100k")
    await card.has_begun()
    process.kill()
    await process.wait()
    card.write("a.mp4", second := boxes.weighty(1, 20, 20_000))
    assert (await card.sync_once()).status == 0
    part, whole = await card.stored()
    assert (first.startswith(part), len(part) < len(first), whole) == (True, True, second)
    assert len(await card.files(status="ready")) == 2


async def events_until(process, what, count):
    events = []
    while [each["event"] for each in events].count(what) < count:
        events.append(json.loads(await process.stdout.readline()))
    return events


async def test_ffmpegs_segments_are_followed_and_each_is_sent_once(card, tmp_path):
    """At this rate ffmpeg pauses for longer than the idle time, with the file open."""
    need_ffmpeg()
    (tmp_path / "a.mp4").write_bytes(clip(audio=False, gop=20, movflags=""))
    process = await card.start("--idle-s", 0.5, "--json")
    flags = "movflags=frag_keyframe+empty_moov+skip_trailer"
    recorder = f"-re -i a.mp4 -c copy -f segment -segment_time 2 -segment_format_options {flags}"
    command = ("ffmpeg", "-nostdin", "-v", "error", *recorder.split(), "card/%d.mp4")
    assert await (await asyncio.create_subprocess_exec(*command, cwd=tmp_path)).wait() == 0
    await events_until(process, "ready", 3)
    card.write("later.mp4", clip(1))
    assert [each["event"] for each in await events_until(process, "ready", 1)] == [
        "uploading",
        "ready",
    ]
    recordings = [path.read_bytes() for path in sorted(card.root.iterdir())]
    assert await card.stored() == recordings


@pytest.mark.parametrize("mishap", ["moved", "moved while down", "removed while down", "deleted"])
async def test_what_happens_to_a_recording_in_mid_upload_makes_no_second_file(api, card, mishap):
    path = card.write("1.mp4", data := boxes.weighty(0, 20, 10_000), 100)
    card.write("2.mp4", clip(1), 200)
    process = await card.start("--once", "--idle-s", 0, "--limit-rate", "100k")
    file = await card.has_begun()
    if "while down" in mishap:
        process.kill()
        await process.wait()
    if mishap == "deleted":
        await api.post(f"/files/{file['id']}/delete")
    else:
        path.rename(card.root / ("1.old" if "removed" in mishap else "locked.mp4"))
    await process.wait()
    assert (await card.sync_once()).status == 0
    first, _ = await card.files()
    if mishap != "deleted":
        assert (await api.settled(first["id"]))["status"] == "ready"
        assert (await api.content(first["id"]) == data) == ("moved" in mishap.split())


async def test_footage_arrives_without_its_pipeline_and_with_no_clock(api, card):
    pipeline = await api.new_pipeline({"a": {"type": "probe"}})
    assert "pipeline_not_found" in (await card.sync_once("--run", "typo")).only_error
    card.write("1.mp4", clip(1), -4 * 3600)
    assert (await card.sync_once("--run", pipeline)).status == 0
    await api.post(f"/pipelines/{pipeline}/archive")
    card.write("2.mp4", clip(2))
    done = await card.sync_once("--run", pipeline)
    assert (done.status, "pipeline_archived" in done.err) == (1, True)
    assert await card.stored() == [clip(1), clip(2)]


async def test_it_deletes_only_when_asked_and_only_what_is_ready_with_every_byte(api, card):
    good, cut = card.write("1.mp4", clip(), 100), card.write("2.mp4", clip()[:-99], 200)
    broken = card.write("3.mp4", clip(movflags="")[:9000], 300)
    gone = card.write("4.mp4", clip(1), 400)
    altered = card.write("5.mp4", large := boxes.weighty(0, 4, 1 << 20), 500)
    done = await card.sync_once()
    assert (done.status, "3.mp4" in done.err, len(list(card.root.iterdir()))) == (1, True, 5)
    files = await card.files()
    assert warnings_of(files[1]) == ["tail_dropped"]

    await api.post(f"/files/{files[3]['id']}/delete")
    card.write("5.mp4", large[:100_000] + b"!" + large[100_001:], 500)  # between two samples of it
    newest = card.write("6.mp4", clip(2))
    await card.sync_once("--delete")
    assert [each.exists() for each in (good, cut)] == [False, False]
    assert [each.exists() for each in (broken, gone, altered, newest)] == [True] * 4


async def test_copies_that_lost_their_times_go_by_the_times_in_them(card, tmp_path):
    (tmp_path / "a.mp4").write_bytes(clip(1))
    for name, minute in (("a.mp4", 5), ("b.mp4", 3)):
        dated = ("-metadata", f"creation_time=2026-03-01T14:0{minute}:00Z")
        await asyncio.to_thread(
            ffmpeg, "-i", tmp_path / "a.mp4", "-c", "copy", *dated, card.root / name
        )
    await card.sync_once()
    assert [file["recorded_at"][11:16] for file in await card.files()] == ["14:03", "14:05"]


async def test_a_folder_that_is_not_there_is_one_line(card):
    card.root.rmdir()
    assert "No such file" in (await card.sync_once()).only_error


async def test_a_short_pause_and_a_newer_neighbour_delete_nothing(card):
    paused = card.write("front.mp4", clip(2), time.time() - 60)
    card.write("rear.mp4", clip(3))
    held_open = card.write("cabin.mp4", clip(4), time.time() - 3600)
    with held_open.open("ab"):
        done = await card.sync_once("--delete")
    assert (paused.exists(), held_open.exists(), done.err.count("kept")) == (True, True, 3)


async def test_two_cameras_that_pause_out_of_sight_are_each_sent_once(api, card, monkeypatch):
    """With the default idle time, made short. The writers close their files after each write."""
    monkeypatch.setattr(growing, "IDLE_S", 0.2)
    paths, judged = [card.write(name, INIT + BODIES[0]) for name in ("a.mp4", "b.mp4")], []
    monkeypatch.setattr(growing, "has_writer", lambda each: judged.append(each))

    def append(body):
        judged.clear()
        for path in paths:
            with path.open("ab") as file:
                file.write(body)

    async def have_both_paused():
        return len(set(judged)) > 1 and len(judged) > 5 and len(await card.files()) == 2

    async def are_both_ready():
        return len(await card.files(status="ready")) == 2

    async with AsyncClient(api.key, api.url) as client:
        with closing(Ledger(card.state / "sync.db")) as ledger:
            link = Uplink(client.transport, None, None, 10)
            read = SyncedCard(card.root, Facts())
            sender = Sender(client, link, ledger, read, None, lambda _: None)
            async with running(Syncer(Folder(read, None), sender, False, False).run()):
                for body in BODIES[1:3]:
                    await until(have_both_paused)
                    append(body)
                monkeypatch.setattr(growing, "LONGEST_PAUSE_S", 1)
                await until(are_both_ready)
    assert await card.stored() == [path.read_bytes() for path in paths]


def test_a_writer_is_seen_without_a_look_at_other_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(glob, "iglob", lambda _: [])  # as in a container
    with (tmp_path / "a.ts").open("wb") as writer, (tmp_path / "a.ts").open("rb") as reader:
        assert has_writer(reader.fileno()) is True
        writer.close()
        assert has_writer(reader.fileno()) is False


async def test_a_recording_whose_stored_copy_is_damaged_stays_and_is_sent_again(api, card, store):
    path = card.write("1.mp4", clip(), 100)
    await card.sync_once()
    (first,) = await card.files()
    await damage_fragment(store, first["id"], 0)
    assert ("damaged" in (await card.sync_once("--delete")).err, path.exists()) == (True, True)
    assert await api.content((await card.files())[1]["id"]) == clip()
    await card.sync_once("--delete")
    assert (path.exists(), len(await card.files())) == (False, 2)


@pytest.mark.embedded_only
async def test_what_a_restore_took_from_the_server_is_sent_again(deployment, settings, tmp_path):
    card, (server,) = Card(deployment.api, tmp_path), deployment.servers
    card.write("1.mp4", clip(1), 100)
    await card.sync_once()
    card.write("2.mp4", halfway := boxes.weighty(0, 20, 10_000), 200)
    process = await card.start("--once", "--idle-s", 0, "--limit-rate", "100k")
    await card.has_begun()
    process.send_signal(signal.SIGSTOP)
    assert (await fragline("backup", tmp_path / "backup")).status == 0
    process.send_signal(signal.SIGCONT)
    await process.communicate()
    card.write("3.mp4", clip(3), 300)
    await card.sync_once()

    await server.stop()
    shutil.rmtree(settings.data)
    (tmp_path / "backup").rename(settings.data)
    await server.start()
    done = await card.sync_once()
    assert (done.status, done.err.count("lost ")) == (0, 2)
    assert await card.stored() == [clip(1), halfway, clip(3)]


async def test_another_pipeline_is_run_and_another_stream_is_told_of(api, card):
    card.write("1.mp4", clip(1), 100)
    pipelines = [await api.new_pipeline({"a": {"type": "probe"}}) for _ in range(2)]
    for pipeline in (*pipelines, pipelines[0]):
        assert (await card.sync_once("--stream", "van", "--run", pipeline)).status == 0
    assert sorted(run["pipeline_id"] for run in await api.every("/pipeline-runs")) == pipelines
    done = await card.sync_once("--stream", "truck", "--delete")
    assert (done.status, "the stream van" in done.err, len(await card.files())) == (1, True, 1)
    assert (await card.sync_once("--stream", "truck", "--state", card.state / "new")).status == 0
    assert [file["stream"] for file in await card.files()] == ["van", "truck"]


async def test_the_state_of_the_first_release_opens_and_each_file_in_it_is_checked(card):
    paths = [card.write(f"{n}.mp4", clip(n), 100 * n) for n in (1, 2)]
    card.state.mkdir()
    ids = ["0192f0c1-7e55-7abc-8def-0123456789ab", await card.api.upload(clip(2))]
    with closing(sqlite3.connect(card.state / "old.db", isolation_level=None)) as old:
        old.executescript(
            "CREATE TABLE seen (path BLOB PRIMARY KEY, stamp TEXT, fingerprint TEXT);"
            "CREATE TABLE begun (key TEXT PRIMARY KEY, path BLOB, head_bytes INTEGER,"
            " head_sha256 TEXT, file_id TEXT);"
            "CREATE TABLE sent (fingerprint TEXT PRIMARY KEY, file_id TEXT, verdict TEXT);"
            "PRAGMA user_version = 1"
        )
        for path, file_id in zip(paths, ids, strict=True):
            with path.open("rb") as file:
                row = (fingerprint_of(file.fileno()), file_id)
            old.execute("INSERT INTO sent VALUES (?, ?, 'ready')", row)
    assert (await card.sync_once("--state", card.state / "old.db")).status == 0
    assert await card.stored() == [clip(2), clip(1)]


async def test_it_needs_nothing_that_windows_lacks(card):
    path = card.write("1.mp4", clip(1), 100)
    program = (
        "import os, sys, fragline.upload.local_file as f; from fragline.cli.main import main\n"
        "del os.pread; sys.modules.update(fcntl=None, resource=None)\n"
        "f.sys = type('sys', (), {'platform': 'win32'}); main()"
    )
    words = ("sync", card.root, "--once", "--idle-s", "0.1", "--delete")
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, *words, env=os.environ | card.variables
    )
    assert (await process.wait(), await card.stored(), path.exists()) == (0, [clip(1)], False)
