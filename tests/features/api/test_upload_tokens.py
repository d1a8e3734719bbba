import pytest

from api.server.settings import load_settings
from fragline import AsyncClient
from store.errors import SetupError
from tests.support import boxes
from tests.support.api import digest_header
from tests.support.media import clip

PAGE = "https://app.example"
FROM_PAGE = {"Origin": PAGE, "Sec-Fetch-Site": "cross-site"}
TUS = {"Tus-Resumable": "1.0.0"}
FORBIDDEN = (403, "forbidden")


@pytest.fixture
def allowed_origins():
    return f"{PAGE.upper()}:443/, http://localhost:3000"


@pytest.fixture
def settings(environment, monkeypatch, allowed_origins):
    monkeypatch.setenv("FRAGLINE_ALLOWED_ORIGINS", allowed_origins)
    return load_settings()


async def holder(api, file_id):
    return api.using((await api.post(f"/files/{file_id}/upload-token")).ok()["token"])


async def preflight(api, path, origin=PAGE):
    asked = {"Origin": origin, "Access-Control-Request-Headers": "authorization,content-digest"}
    return await api.using(None).send("OPTIONS", path, asked)


async def test_a_token_cannot_pass_for_a_media_token(api):
    file_id = await api.synthetic(1)
    renamed = "m" + (await holder(api, file_id)).key[1:]
    assert (await api.using(renamed).get(f"/files/{file_id}/content")).status == 401


async def test_the_uploader_resumes_with_a_token(api, client, tmp_path):
    (path := tmp_path / "clip.mp4").write_bytes(clip(2))
    file_id = await api.new_file()
    async with AsyncClient((await client.create_upload_token(file_id))["token"], api.url) as page:
        await page.upload_fragmented(path, file_id=file_id)
    assert await api.content(file_id) == clip(2)


async def test_a_token_ends_with_its_day_or_its_key(api, move_clock):
    device = (await api.post("/keys", {"scope": "ingest"})).ok(201)
    file_id = await api.using(device["key"]).new_file()
    holders = [await holder(maker, file_id) for maker in (api, api.using(device["key"]))]

    async def statuses():
        return [(await each.get(f"/files/{file_id}")).status for each in holders]

    move_clock(minutes=24 * 60 - 1)
    assert await statuses() == [200, 200]
    await api.post(f"/keys/{device['id']}/revoke")
    assert await statuses() == [200, 401]
    move_clock(minutes=24 * 60)
    assert await statuses() == [401, 401]
    await api.post(f"/files/{file_id}/delete")
    assert (await api.post(f"/files/{file_id}/upload-token")).refusal == (409, "file_deleted")


async def test_a_page_uploads_by_tus_and_cannot_delete_what_is_complete(api):
    data = clip(2)
    made = await api.post("/tus", None, TUS | {"Upload-Length": str(len(data))})
    file_id = made.headers["Location"].rpartition("/")[2]
    page, path = await holder(api, file_id), f"/tus/{file_id}"
    assert (await preflight(api, path)).headers["Access-Control-Allow-Origin"] == PAGE
    chunk = {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
    sent = await page.send("PATCH", path, TUS | FROM_PAGE | chunk, data=data)
    assert (sent.status, sent.headers["Access-Control-Allow-Origin"]) == (204, PAGE)
    assert "Upload-Offset" in sent.headers["Access-Control-Expose-Headers"]
    assert (await page.send("DELETE", path, TUS)).refusal == FORBIDDEN
    assert (await api.post("/tus", None, TUS | FROM_PAGE)).refusal == FORBIDDEN
    unlisted = await preflight(api, path, "https://other.example")
    assert "Access-Control-Allow-Origin" not in unlisted.headers


@pytest.mark.parametrize("allowed_origins", [f"http://localhost:3000 {PAGE}", "*"])
async def test_an_allowed_page_uploads_with_a_token_and_never_a_key_or_a_cookie(api):
    file_id, init = await api.new_file(), boxes.init()
    page, path = await holder(api, file_id), f"/files/{file_id}/init"
    asked = await preflight(api, path)
    assert (asked.status, asked.headers["Access-Control-Allow-Methods"]) == (204, "PUT")
    assert asked.headers["Access-Control-Allow-Headers"] == "authorization,content-digest"
    signed_in = await api.post("/session", {"key": api.key}, {"X-Requested-With": "Fragline"})
    cookie = {"Cookie": signed_in.headers["Set-Cookie"].partition(";")[0]}
    media_token = (await api.post("/url-token", {"url": f"/files/{file_id}/content"})).ok()["token"]
    replies = [
        asked,
        await page.send("PUT", path, FROM_PAGE | digest_header(init), data=init),
        await page.send("PUT", path, FROM_PAGE | digest_header(b"other"), data=init),
        await api.using(media_token).get(f"/files/{file_id}/content", FROM_PAGE),
        await api.send("PUT", path, FROM_PAGE | digest_header(init), data=init),
        await api.using(None).get(f"/files/{file_id}", FROM_PAGE | cookie),
    ]
    assert [each.status for each in replies] == [204, 200, 422, 200, 403, 403]
    for each in replies:
        assert (each.headers["Access-Control-Allow-Origin"], each.headers["Vary"]) == (
            PAGE,
            "Origin",
        )
        assert "Access-Control-Allow-Credentials" not in each.headers
    assert "Access-Control-Allow-Origin" not in (await preflight(api, "/pipelines")).headers
    (await api.using(None).get("/files", cookie | {"Origin": api.url})).ok()


@pytest.mark.parametrize(("allowed_origins", "status"), [("", 405), ("https://b.example", 403)])
async def test_other_pages_are_not_let_in(api, status):
    file_id = await api.new_file()
    asked = await preflight(api, f"/files/{file_id}/init")
    read = await (await holder(api, file_id)).get(f"/files/{file_id}", FROM_PAGE)
    assert asked.status == status
    assert not any("Access-Control-Allow-Origin" in each.headers for each in (asked, read))


@pytest.mark.parametrize("wrong", ["app.example", "https://app.example/up", "https://*.example"])
def test_a_wrong_origin_is_named(no_outside_settings, monkeypatch, wrong):
    monkeypatch.setenv("FRAGLINE_ALLOWED_ORIGINS", f"{PAGE},{wrong}")
    with pytest.raises(SetupError, match="FRAGLINE_ALLOWED_ORIGINS is not valid") as raised:
        load_settings()
    assert wrong in str(raised.value)
