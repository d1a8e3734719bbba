"""Links: what they open, and how they end."""

import hashlib
import json
from datetime import datetime

import aiohttp
import pytest

from api.routes.sharing import links
from scheduler.control.retention import expire_files
from scheduler.rules.retention import Retention
from tests.features.clips.support import frames_of, loop_file
from tests.features.clips.support import store as put
from tests.features.sharing.support import copy_of, key_of, opened, share
from tests.support import boxes
from tests.support.media import clip

pytestmark = [pytest.mark.heavy, pytest.mark.on_cluster_too]

DAY_MS = 86_400_000
PARTS = ("", "/video", "/download", "/manifest")


@pytest.fixture
async def original(api):
    return await put(api, 0, seconds=2)


@pytest.fixture
async def copy(api, original):
    return await copy_of(api, original)


async def test_a_link_opens_its_file_and_each_view_is_in_the_log(api, original, copy):
    link = await share(api, copy, recipient='<b>"Acme" & Söhne</b>', allow_download=True)
    created, expires = (datetime.fromisoformat(link[f"{x}_at"]) for x in ("created", "expires"))
    assert (expires - created).days == 7
    page, video, download, manifest = [await opened(link["url"] + part) for part in PARTS]
    assert "&lt;b&gt;&quot;Acme&quot; &amp; Söhne&lt;/b&gt;" in page.body.decode()
    assert "Set-Cookie" not in page.headers
    assert len(frames_of(video.body)) == 30
    assert video.body.index(b"moov") < video.body.index(b"mdat")
    assert (await opened(link["url"] + "/video", Range="bytes=0-1")).body == video.body[:2]
    assert download.body == await api.content(copy)
    assert json.loads(manifest.body)["sha256"] == hashlib.sha256(download.body).hexdigest()
    told = str([page, manifest, video.headers, download.headers])
    assert not [each for each in (original, copy, "truck-1182", "2026-03") if each in told]

    await opened(link["url"])
    views = await api.every("/audit", file_id=original, action="share.viewed")
    assert [(each["actor"], each["details"]["share_id"]) for each in views] == [
        ("share link", link["id"])
    ] * 2
    fetches = await api.every("/audit", file_id=original, actor="share link", action="file.fetched")
    assert {each["details"]["form"] for each in fetches} == {"playback", "content"}
    auditor = await key_of(api, scope="audit")
    assert [(each["view_count"], each["url"]) for each in await auditor.every("/shares")] == [
        (2, None)
    ]


async def test_every_link_that_does_not_work_gets_the_same_page(api, copy, move_clock):
    gone = await opened(f"{api.url}/s/nonsense")
    assert (gone.status, gone.headers["Content-Type"]) == (404, "text/html; charset=utf-8")
    leaver = (await api.post("/keys", {})).ok(201)
    revoked, expired, of_leaver, lasting = (
        await share(api, copy, allow_download=True),
        await share(api, copy, allow_download=True, expires_in_ms=60_000),
        await share(api.using(leaver["key"]), copy, allow_download=True),
        await share(api, copy),
    )
    assert (await api.post(f"/shares/{revoked['id']}/revoke")).ok()["status"] == "revoked"
    (await api.post(f"/keys/{leaver['id']}/revoke")).ok()
    move_clock(2)
    url = lasting["url"]
    mistyped = [url[:-1], url[:-1] + "01"[url.endswith("0")], url + "%C3%A9", f"{api.url}/s/"]
    for each in (revoked["url"], expired["url"], of_leaver["url"], *mistyped):
        assert [await opened(each + part) for part in PARTS] == [gone] * len(PARTS), each
    assert [await opened(url + part) for part in ("/download", "/content")] == [gone] * 2
    assert (await opened(url + "/video")).status == 200
    (await api.post(f"/files/{copy}/delete")).ok()
    assert [await opened(url + part) for part in PARTS] == [gone] * len(PARTS)
    statuses = [each["status"] for each in await api.every("/shares", file_id=copy)]
    assert statuses == ["file_deleted", "revoked", "expired", "revoked"]


async def test_revoking_ends_a_download_that_is_under_way(api, monkeypatch):
    monkeypatch.setattr(links, "_RECHECK_S", 0)
    file_id = await put(api, 0, data=loop_file(0, 1) + boxes.box(b"free", bytes(48 << 20)))
    link = await share(api, file_id, allow_unredacted=True, allow_download=True)
    async with aiohttp.ClientSession() as session, session.get(link["url"] + "/download") as reply:
        await reply.content.readexactly(1)
        (await api.post(f"/shares/{link['id']}/revoke")).ok()
        with pytest.raises(aiohttp.ClientError):
            await reply.read()


async def test_only_a_ready_copy_is_shared_unless_one_insists(api, original, copy):
    reply = await api.post("/shares", {"file_id": original})
    assert (reply.refusal, reply.json["file_ids"]) == ((409, "not_redacted"), [copy])
    assert (await opened((await share(api, original, allow_unredacted=True))["url"])).status == 200
    unsealed = {"file_id": await api.new_file(), "allow_unredacted": True}
    assert (await api.post("/shares", unsealed)).refusal == (409, "file_not_ready")
    too_long = {"file_id": copy, "expires_in_ms": 365 * DAY_MS + 1}
    assert (await api.post("/shares", too_long)).issues == [("expires_in_ms", "out_of_range")]
    twice = [await api.post("/shares", {"file_id": copy}, {"Idempotency-Key": "1"}) for _ in "12"]
    assert twice[0].ok(201) == twice[1].ok(200)


async def test_a_link_cannot_flood_the_log(api, copy, monkeypatch):
    monkeypatch.setattr(links, "MAX_VIEWS_A_MINUTE", 2)
    url = (await share(api, copy))["url"]
    assert [(await opened(url)).status for _ in range(3)] == [200, 200, 429]


async def test_a_shared_copy_outlasts_retention_and_its_original_does_not(
    api, store, original, copy, move_clock
):
    async def kept_after(days):
        move_clock(days * 1440)
        await expire_files(store.database, Retention(DAY_MS))
        return {file["id"] for file in await api.every("/files", status="ready")}

    sha256 = hashlib.sha256(await api.content(original)).hexdigest()
    await copy_of(api, original)
    await api.settled(as_it_is := await api.upload(clip(1)))
    link = await share(api, copy)
    await share(api, as_it_is, allow_unredacted=True, expires_in_ms=3 * DAY_MS)
    assert await kept_after(2) == {copy, as_it_is}
    assert (await opened(link["url"] + "/video")).status == 200
    (source,) = json.loads((await opened(link["url"] + "/manifest")).body)["chain"]["sources"]
    assert source["sha256"] == sha256
    assert await kept_after(4) == {copy}
    assert await kept_after(8) == set()
