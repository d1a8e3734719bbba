import asyncio
from typing import get_args

import pytest
from sqlalchemy import select

from api.http.cors import is_from_elsewhere
from fragline.resources import Permission
from store.database.schema import facts
from tests.support import boxes
from tests.support.api import segment

OURS = {"X-Requested-With": "Fragline"}
FORBIDDEN, UNAUTHORIZED = (403, "forbidden"), (401, "unauthorized")


@pytest.fixture
def browser(api):
    """It sends no key, and keeps no cookie of a numeric address."""
    return api.using(None)


async def sign_in(browser, key):
    reply = await browser.post("/session", {"key": key}, OURS)
    reply.ok()
    return {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}


async def test_a_key_is_exchanged_for_a_cookie_that_opens_what_it_opens(api, browser):
    reply = await browser.post("/session", {"key": f" {api.key}\n"}, OURS)
    _, key_id, secret = api.key.split("_")
    cookie, *attributes = reply.headers["Set-Cookie"].split("; ")
    assert sorted(attributes) == ["HttpOnly", "Max-Age=43200", "Path=/", "SameSite=Strict"]
    assert secret not in cookie
    told = {"key_id": key_id, "name": "tests", "organization": "default", "scope": "full"}
    told["permissions"] = sorted(get_args(Permission))
    assert reply.ok() == told | {"expires_at": reply.json["expires_at"]}
    sent = {"Cookie": cookie}
    assert (await browser.get("/session", sent)).ok() == reply.json
    file_id = await api.synthetic(2)
    assert (await browser.get(f"/files/{file_id}/content", sent)).body == await api.content(file_id)
    run_id = await api.start({"all": segment("join")}, file_id)
    assert (await browser.events(run_id, sent))[-1]["topic"] == "pipeline_run.completed"
    (await browser.post(f"/files/{file_id}/delete", None, sent | OURS)).ok()
    assert (await api.get("/session")).refusal == UNAUTHORIZED
    assert (await api.using(cookie.partition("=")[2]).get("/files")).refusal == UNAUTHORIZED


async def test_the_cookie_is_secure_behind_a_tls_proxy(api, browser):
    page = {"Origin": "https://video.example", "Sec-Fetch-Site": "same-origin"}
    for told in (page, {"X-Forwarded-Proto": "https"}):
        reply = await browser.post("/session", {"key": api.key}, OURS | told)
        assert "; Secure" in reply.headers["Set-Cookie"]


async def test_only_a_valid_full_key_signs_in(api, browser):
    device = (await api.post("/keys", {"scope": "ingest"})).ok(201)["key"]
    for key, refusal in (
        ("ef_1", UNAUTHORIZED),
        (device, FORBIDDEN),
        (7, (422, "invalid_request")),
    ):
        reply = await browser.post("/session", {"key": key}, OURS)
        assert (reply.refusal, reply.headers.get("Set-Cookie")) == (refusal, None)


async def test_forged_requests_change_nothing(api, browser):
    cookie, file_id = await sign_in(browser, api.key), await api.new_file()
    for forged in (
        {},
        OURS | {"Origin": "https://other.example"},
        OURS | {"Origin": "null"},
        OURS | {"Sec-Fetch-Site": "same-site"},
    ):
        for method, path in (
            ("POST", f"/files/{file_id}/delete"),
            ("POST", "/session"),
            ("DELETE", "/session"),
        ):
            reply = await browser.send(method, path, cookie | forged, json={"key": api.key})
            assert reply.refusal == FORBIDDEN
    disguised = cookie | {"X-HTTP-Method-Override": "DELETE", "Tus-Resumable": "1.0.0"}
    assert (await browser.send("HEAD", f"/tus/{file_id}", disguised)).status == 403
    assert (await browser.get(f"/files/{file_id}", cookie)).ok()["status"] == "receiving"


@pytest.mark.parametrize(
    ("headers", "is_elsewhere"),
    [
        ({}, False),
        ({"Origin": "http://box:8420"}, False),
        ({"Origin": "https://video.example"}, False),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, False),
        ({"Origin": "http://box:8421"}, True),
        ({"Origin": "https://video.exam"}, True),
        ({"Origin": "http://box:8420", "Sec-Fetch-Site": "cross-site"}, True),
    ],
)
def test_where_a_request_comes_from(headers, is_elsewhere):
    public_url = "https://video.example/fragline"
    assert is_from_elsewhere({"Host": "box:8420"} | headers, public_url) is is_elsewhere


async def test_a_session_ends_on_signing_out_with_its_key_or_in_time(
    api, browser, store, move_clock
):
    other = (await api.post("/keys", {})).ok(201)
    left, kept, orphan = [await sign_in(browser, key) for key in (api.key, api.key, other["key"])]

    async def statuses():
        return [(await browser.get("/files", each)).status for each in (left, kept, orphan)]

    for _ in range(2):
        reply = await browser.send("DELETE", "/session", left | OURS)
        assert (reply.status, "Max-Age=0" in reply.headers["Set-Cookie"]) == (204, True)
    assert await statuses() == [401, 200, 200]
    (await api.post(f"/keys/{other['id']}/revoke")).ok()
    move_clock(minutes=12 * 60 - 1)
    assert await statuses() == [401, 200, 401]
    move_clock(minutes=12 * 60)
    assert await statuses() == [401, 401, 401]
    await browser.send("DELETE", "/session", await sign_in(browser, api.key) | OURS)
    names = await store.database.read(lambda reader: reader.all(tuple, select(facts.c.name)))
    assert sum(name.startswith("signed_out") for (name,) in names) == 1


async def test_signing_out_ends_the_sessions_event_streams(api, browser):
    file_id = await api.new_file(boxes.init())
    run_id = await api.start({"probe": {"type": "probe"}}, file_id)
    for path in (f"pipeline-runs/{run_id}/events", f"files/{file_id}/progress"):
        cookie = await sign_in(browser, api.key)
        async with api.session.get(f"{api.url}/api/v1/{path}", headers=cookie) as stream:
            assert stream.status == 200
            await browser.send("DELETE", "/session", cookie | OURS)
            await asyncio.wait_for(stream.read(), 30)
