import asyncio

import pytest

from api.http.fetches import QUIET_MS
from api.server.backends import secret_key
from store.access import audit
from store.access.keys import create_first_key, revoke_key
from store.access.tokens import Grant, MediaTokens
from store.clock.times import iso_time
from store.errors import StoreUnavailableError
from store.paging import PageRequest
from tests.features.api.stock import cookie_of
from tests.support import boxes
from tests.support.api import until


@pytest.fixture
def roles():
    return {"api", "ingest", "windower", "scheduler"}


async def entries(api, *fields, **filters):
    """Oldest first."""
    found = reversed(await api.every("/audit", **filters))
    return [tuple(each[name] for name in fields) for each in found]


async def fetches(api):
    return [details for (details,) in await entries(api, "details", action="file.fetched")]


async def test_each_act_is_recorded_once_with_who_did_it_and_no_secret(api, store, stranger):
    made = (await api.post("/keys", {"name": "ana"})).ok(201)
    ana, file_id = api.using(made["key"]), await api.new_file()
    cookie = (await cookie_of(ana))["Cookie"]
    media = (await ana.post("/url-token", {"url": f"/api/v1/files/{file_id}"})).ok()
    upload = (await ana.post(f"/files/{file_id}/upload-token")).ok()
    for method, path, body in (
        ("POST", f"/files/{file_id}/hold", {"reason": "Claim"}),
        ("DELETE", f"/files/{file_id}/hold", None),
        ("POST", f"/keys/{made['id']}/revoke", None),
    ):
        assert (await stranger.send(method, path, json=body)).status == 404
        for _ in range(2):
            (await api.send(method, path, json=body)).ok()

    key = {"id": made["id"], "name": "ana", "scope": "full"}
    found = await entries(api, "action", "actor", "file_id", "details")
    assert found[0][:2] == ("key.created", "operator")
    assert found[2][:2] == ("session.created", "ana")
    assert found[1:2] + found[3:] == [
        ("key.created", "tests", None, key),
        ("media_token.created", "ana", file_id, {n: media[n] for n in ("opens", "expires_at")}),
        ("upload_token.created", "ana", file_id, {"expires_at": upload["expires_at"]}),
        ("hold.placed", "tests", file_id, {"reason": "Claim"}),
        ("hold.released", "tests", file_id, {"reason": "Claim"}),
        ("key.revoked", "tests", None, key),
    ]
    assert set(await entries(api, "key_id", "address", actor="ana")) == {(made["id"], "127.0.0.1")}
    text = (await api.get("/audit")).body.decode()
    for secret in (api.key, made["key"], cookie, media["token"], upload["token"]):
        assert secret.rpartition("_")[2] not in text
    assert await entries(stranger, "action") == [("key.created",)]


@pytest.mark.embedded_only
async def test_the_first_start_and_the_operators_revoking_are_recorded(store):
    key = await store.database.write(create_first_key)
    org_id = (await store.database.write(revoke_key, key)).org_id
    everything = (PageRequest(9, None), audit.EntryFilter())
    page = await store.database.read(audit.list_entries, org_id, *everything)
    told = [(row.action, row.actor, row.key_id) for row in page.rows]
    assert told == [("key.revoked", "operator", None), ("key.created", "first start", None)]


async def test_decisions_and_expiry_are_recorded_without_what_was_said(api, move_clock):
    file_id, reviews = await api.synthetic(1), []
    for _ in range(3):
        step = {"type": "review", "with": {"expires_after_ms": 3_600_000}}
        run_id = await api.start({"check": step}, file_id)
        reviews += await until(lambda of=run_id: api.every("/pipeline-reviews", run_id=of))
    paths = [f"/pipeline-reviews/{each['id']}" for each in reviews]
    for _ in range(2):
        (await api.post(f"{paths[0]}/approve")).ok()
    (await api.post(f"{paths[1]}/reject", {"reason": "He says his name"})).ok()
    assert (await api.post(f"{paths[1]}/approve")).status == 409
    move_clock(61)
    await until(lambda: entries(api, "id", action="review.expired"))

    found = await entries(api, "action", "actor", "key_id", "details", file_id=file_id)
    key_id = api.key.split("_")[1]
    assert [(*each[:3], each[3]["review_id"]) for each in found] == [
        ("review.approved", "tests", key_id, reviews[0]["id"]),
        ("review.rejected", "tests", key_id, reviews[1]["id"]),
        ("review.expired", "scheduler", None, reviews[2]["id"]),
    ]
    assert "his name" not in str(found)


async def test_a_players_many_requests_are_one_entry_in_ten_minutes(api, store):
    path, now_ms = f"/files/{await api.synthetic(1)}/content", store.database.clock()
    for later_ms, count in ((0, 1), (QUIET_MS - 1, 1), (QUIET_MS, 2)):
        store.database.clock = lambda at_ms=now_ms + later_ms: at_ms
        replies = await asyncio.gather(*(api.get(path, {"Range": f"bytes={n}-"}) for n in range(5)))
        assert {reply.status for reply in replies} == {206}
        assert await fetches(api) == [{"form": "content", "via": "key"}] * count


@pytest.mark.embedded_only
async def test_a_fetch_says_how_it_was_let_in_and_which_span_it_took(api, stranger, settings):
    file_id, anybody = await api.synthetic(2), api.using(None)
    clip, cookie = f"/files/{file_id}/clip", await cookie_of(api)
    token = (await api.post("/url-token", {"url": f"/api/v1{clip}"})).ok()
    assert (await stranger.get(clip)).status == 404
    assert (await api.send("HEAD", clip)).status == 200
    assert (await api.get(clip, start_ms=-1)).status == 422
    await api.download(f"/files/{file_id}/index")
    assert await fetches(api) == []

    tokens = MediaTokens(secret_key(settings))
    for start_ms in (0, 1000):
        await api.download(clip, start_ms=start_ms)
        assert (await anybody.get(clip, cookie, start_ms=start_ms)).status == 200
        of_endpoint = tokens.make(Grant.for_service(file_id, 10**14 + start_ms, ""))
        await anybody.download(clip, media_token=of_endpoint, start_ms=start_ms)
    await anybody.download(clip, media_token=token["token"])
    assert await fetches(api) == [
        {"form": "clip", "via": "key", "start_ms": 0},
        {"form": "clip", "via": "session"},
        {"form": "clip", "via": "media_token"},
        {"form": "clip", "via": "key", "start_ms": 1000},
        {"form": "clip", "via": "media_token", "token_expires_at": token["expires_at"]},
    ]
    assert await entries(api, "key_id", actor="endpoint") == [(None,)]


@pytest.mark.embedded_only
async def test_no_footage_leaves_unless_its_entry_is_stored(api, monkeypatch):
    def fail(*_, **__):
        raise StoreUnavailableError("The disk is full.")

    path = f"/files/{await api.new_file(boxes.init())}/content"
    with monkeypatch.context() as patched:
        patched.setattr(audit, "record", fail)
        assert (await api.get(path)).refusal == (503, "unavailable")
    await api.download(path)
    assert len(await fetches(api)) == 1


async def test_entries_are_paged_and_filtered_and_outlive_their_file(api, client, store):
    file_ids, now_ms = [await api.new_file() for _ in range(3)], store.database.clock() + 1000
    for number, file_id in enumerate(file_ids):
        store.database.clock = lambda at_ms=now_ms + number: at_ms
        assert (await client.hold_file(file_id, "Claim"))["hold"]["reason"] == "Claim"
    assert (await client.release_file(file_ids[0]))["hold"] is None
    await client.delete_file(file_ids[0])

    placed = [(file_id,) for file_id in file_ids]
    assert await entries(api, "file_id", action="hold.placed", limit=1) == placed
    times = {"since": iso_time(now_ms + 1), "until": iso_time(now_ms + 2)}
    assert await entries(api, "file_id", **times) == placed[1:2]
    of_second = [each async for each in client.iterate_audit_entries(file_id=file_ids[1])]
    assert [(each["action"], each["at"]) for each in of_second] == [("hold.placed", times["since"])]
    for slip in ({"action": "hold"}, {"file": file_ids[0]}, {"since": "yesterday"}):
        assert (await api.get("/audit", **slip)).refusal == (422, "invalid_request")
