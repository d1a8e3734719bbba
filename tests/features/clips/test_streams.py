"""A stream's playback by time of day, its silence, and retention by label."""

import asyncio
import re

import pytest

from api.server.settings import load_settings
from scheduler.control.retention import expire_files
from store.errors import SetupError
from store.fleet.health import tell_of_silence
from tests.features.clips.support import RATE, REAR, STREAM, at, frames_of, made, numbers, period
from tests.features.clips.support import store as put
from tests.support.service import serving

DAY_MINUTES = 1440


async def test_hls_plays_a_camera_across_its_files_and_a_token_opens_no_more(api, client):
    for start_s in (0, 4, 20):
        await put(api, start_s)
        await put(api, start_s, camera="rear", offset=REAR)
    url = await client.create_stream_playback_url(STREAM, at(2), at(22), camera="rear")
    shown = await asyncio.to_thread(frames_of, url)
    assert [number for _, number in shown] == numbers(2, 8, REAR) + numbers(20, 22, REAR)
    assert shown[-1][0] - shown[0][0] == pytest.approx(8 - 1 / RATE, abs=0.002)

    guest, pictures = api.using(None), url.replace("master", "0")
    playlist = (await guest.download(pictures)).decode()
    assert re.findall(r"PROGRAM-DATE-TIME:(.*)", playlist) == [at(2), at(4), at(20)]
    for changed in (pictures.replace("=rear", "=front"), pictures.replace("03%3A02", "03%3A00")):
        assert (await guest.get(changed)).refusal == (403, "forbidden")
    first = url.partition("master")[0] + next(line for line in playlist.split() if line[0] != "#")
    assert (await guest.get(first)).status == 200
    file_id, (track, time) = first.split("/")[-3], re.findall(r"/(\d+)/(\d+)\.m4s", first)[0]
    own = (await api.download(f"/files/{file_id}/hls/{track}.m3u8")).decode()
    before = re.findall(r"/(\d+)\.m4s", own)[0]
    assert (await guest.get(first.replace(time, before))).refusal == (404, "media_not_found")
    token = url.rpartition("=")[2]
    assert (await guest.get(f"/files/{file_id}/content", media_token=token)).status == 403
    assert await api.every("/audit", action="file.fetched", file_id=file_id)
    empty = await api.get(f"/streams/{STREAM}/hls/master.m3u8", **period(10, 15))
    assert empty.refusal == (404, "media_not_found")


async def test_a_silent_device_is_listed_told_of_once_and_counted(api, store, move_clock):
    path = f"/streams/{STREAM}/cards/sd"
    (await api.post(path, {"listing": "1", "state": "missing", "backlog_bytes": 7})).ok()
    (stream,) = await api.every("/streams")
    assert (stream["last_file"], stream["card"]["state"], stream["backlog_bytes"]) == (
        None,
        "missing",
        7,
    )
    day_ms = DAY_MINUTES * 60_000
    assert await api.every("/streams", silent_for_ms=day_ms) == []
    async with serving(lambda _: {}) as hook:
        await api.register("/webhooks", hook, topics=["stream.silent"])
        for days in (2, 4):
            move_clock(days * DAY_MINUTES)
            for _ in range(2):
                await tell_of_silence(store.database, day_ms)
            (silent,) = await api.every("/streams", silent_for_ms=day_ms)
            heard = (await hook.has_heard(days // 2))[-1]["data"]
            assert (heard["stream"], heard["last_seen_at"]) == (STREAM, silent["last_seen_at"])
            metrics = (await api.download(f"{api.url}/metrics")).decode()
            assert "fragline_silent_streams 1.0" in metrics
            assert 'fragline_devices{state="offline"} 1.0' in metrics
            await api.read(f"{path}/requests")
        assert len(await api.every(f"/webhooks/{hook.id}/deliveries")) == 2


async def test_rules_keep_events_longer_and_a_held_clip_outlives_its_sources(
    api, store, move_clock
):
    retention = load_settings(
        retention_days=14, retention_rules="kind=event:365d, claim:30"
    ).retention
    normal, event = await put(api, 0), await put(api, 4, labels={"kind": "event"})
    relabelled = await put(api, 8)
    held, loose = [
        (await made(api, 1, 2, **how))["files"][0]["file_id"] for how in ({"hold": "7"}, {})
    ]

    async def kept_after(days):
        move_clock(days * DAY_MINUTES)
        await expire_files(store.database, retention)
        return {file["id"] for file in await api.every("/files", status="ready")}

    assert await kept_after(13) == {normal, event, relabelled, held, loose}
    (await api.send("PATCH", f"/files/{relabelled}", json={"labels": {"claim": "8"}})).ok()
    assert await kept_after(15) == {event, relabelled, held}
    assert [n for _, n in frames_of(await api.content(held))] == numbers(1, 2)
    assert await kept_after(31) == {event, held}
    retention = load_settings(retention_days=14).retention
    assert await kept_after(32) == {held}


@pytest.mark.parametrize("rules", ["kind=event", "kind=event:0", ":14", "kind:a year"])
def test_a_rule_that_cannot_be_read_stops_the_start(rules):
    with pytest.raises(SetupError, match=r"FRAGLINE_RETENTION_RULES .* as in kind=event:365"):
        load_settings(retention_rules=rules)
