import re

import pytest

from api.app import ROUTES
from api.call import API_PREFIX, Access
from store.keys import create_key, revoke_key
from tests.support.api import digest_header, segment, until
from tests.support.media import clip
from tests.support.service import calling

NOBODY = "00000000-0000-4000-8000-000000000000"
BODIES = {
    "seal": {"fragment_count": 1},
    "versions": {"definition": {"steps": {"a": {"type": "probe"}}}},
}


@pytest.fixture
async def names(api):
    """A real value for each part of a path."""
    file_id = await api.upload(clip(2))
    run = await api.succeeded(await api.start({"frames": segment("sample_frames")}, file_id))
    ids = {"file_id": file_id, "run_id": run["id"], "pipeline_id": run["pipeline_id"]}
    reviewed = await api.new_pipeline({"check": {"type": "review"}})
    batch = {"pipeline_id": reviewed, "runs": [{"file_id": file_id}]}
    unused = {"url": "http://127.0.0.1:9/never-called"}
    for thing, path, body in (
        ("batch", "/pipeline-batches", batch),
        ("endpoint", "/pipeline-endpoints", unused),
        ("webhook", "/webhooks", unused | {"topics": ["file.failed"]}),
    ):
        ids[f"{thing}_id"] = (await api.post(path, body)).ok(201)["id"]
    ids["review_id"] = (await until(lambda: api.every("/pipeline-reviews")))[0]["id"]
    ids["key_id"] = (await api.post("/keys", {})).ok(201)["id"]
    parts = {"namespace": "frames", "step_key": "frames", "frame_id": run["steps"][0]["id"]}
    return (
        ids
        | parts
        | {"version": 1, "track": 1, "index": 0, "t_ms": 0, "stream": "cam", "md5": "0" * 32}
    )


async def call(api, route, names):
    path = route.path.removeprefix(API_PREFIX).format_map(names)
    body = BODIES.get(path.rsplit("/", 1)[1]) if route.method == "POST" else None
    # The answer to a HEAD has no body to tell its error by.
    as_post = {"X-HTTP-Method-Override": "HEAD"} if route.method == "HEAD" else {}
    method = "POST" if as_post else route.method
    return await api.send(method, path, digest_header(b"") | as_post, json=body)


async def test_every_route_needs_a_valid_key(api, store, names):
    _, revoked = await store.database.write(create_key, "default", "lost")
    await store.database.write(revoke_key, revoked)
    wrong_secret = api.key[:-1] + "01"[api.key.endswith("0")]
    for key in (None, "nonsense", wrong_secret, revoked):
        for route in ROUTES:
            assert (await call(api.using(key), route, names)).refusal == (401, "unauthorized")


async def test_another_organization_sees_nothing(api, stranger, names):
    for route in ROUTES:
        if thing := re.search(r"\{(\w+)_id\}", route.path):
            assert (await call(stranger, route, names)).refusal == (404, f"{thing[1]}_not_found")
    for path in (r.path for r in ROUTES if r.method == "GET" and "{" not in r.path):
        assert await api.every(api.url + path)
        own = [stranger.key.split("_")[1]] if path.endswith("/keys") else []
        assert [each["id"] for each in await stranger.every(api.url + path)] == own
    theirs = await stranger.new_pipeline({"a": {"type": "probe"}})
    run = await stranger.post(
        "/pipeline-runs", {"pipeline_id": theirs, "file_id": names["file_id"]}
    )
    token = await stranger.post("/url-token", {"url": f"/api/v1/files/{names['file_id']}/content"})
    runs = [{"file_id": names["file_id"]}]
    batch = await stranger.post("/pipeline-batches", {"pipeline_id": theirs, "runs": runs})
    definition = {"steps": {"a": calling(names["endpoint_id"])}}
    borrowed = await stranger.post("/pipelines", {"name": "a", "definition": definition})
    assert borrowed.issues == [("steps.a.with.endpoint_id", "endpoint_not_found")]
    assert run.refusal == token.refusal == batch.refusal == (404, "file_not_found")


async def test_a_device_has_few_routes_and_sees_nothing_of_others_there(api, store, names):
    _, key = await store.database.write(create_key, "default", "van", "ingest")
    for route in ROUTES:
        reply = await call(api.using(key), route, names)
        if route.access not in (Access.DEVICE, Access.CAMERA):
            assert reply.refusal == (403, "forbidden"), route.path
        elif thing := re.search(r"\{(\w+)_id\}", route.path):
            assert reply.refusal == (404, f"{thing[1]}_not_found"), route.path
    assert not [r for r in ROUTES if r.access is Access.DEVICE and "frames" in r.path]


def _free_text(route, text):
    """A push makes its stream, under any name that can be stored."""
    return {"stream"} if route.method != "GET" and text != "%00" else set()


async def test_nonsense_in_a_path_is_never_a_server_error(api, names):
    for nonsense in (NOBODY, "%00", "9" * 40, "..%2F..", "%FF", "-1"):
        for route in ROUTES:
            for part in set(re.findall(r"\{(\w+)\}", route.path)) - _free_text(route, nonsense):
                reply = await call(api, route, names | {part: nonsense})
                assert reply.refusal[0] in (404, 422), (route.path, part, nonsense)


async def test_a_media_token_reads_its_own_files_media_and_nothing_else(api, names):
    url = f"https://video.example.com/api/v1/files/{names['file_id']}/content"
    token = (await api.post("/url-token", {"url": url})).ok()["token"]
    other = names | {"file_id": await api.upload(clip(2))}
    for route in ROUTES:
        own = await call(api.using(token), route, names)
        assert own.status == (200 if route.access is Access.MEDIA_TOKEN else 403), route.path
        assert (await call(api.using(token), route, other)).refusal == (403, "forbidden")
    assert all(route.method == "GET" for route in ROUTES if route.access is Access.MEDIA_TOKEN)


async def test_a_media_token_ends_with_its_hour_its_key_or_its_file(api, store, monkeypatch):
    file_id = await api.upload(clip(2))
    path = f"/files/{file_id}/content"
    _, key = await store.database.write(create_key, "default", "other holder")
    token, orphan = [
        (await api.using(maker).post("/url-token", {"url": path})).ok()["token"]
        for maker in (api.key, key)
    ]

    async def status_with(token):
        return (await api.using(None).get(path, media_token=token)).status

    assert [await status_with(each) for each in (token, orphan, api.key)] == [200, 200, 401]
    assert await status_with(re.sub(r"_\d{13}_", "_9999999999999_", token)) == 401
    await store.database.write(revoke_key, key)
    assert await status_with(orphan) == 401
    with monkeypatch.context() as later:
        in_an_hour_ms = store.database.clock() + 3_600_000
        later.setattr(store.database, "clock", lambda: in_an_hour_ms)
        assert await status_with(token) == 401
    (await api.post(f"/files/{file_id}/delete")).ok()
    assert await status_with(token) == 404


async def test_health_needs_no_key_and_unknown_routes_answer_in_json(api):
    anyone = api.using(None)
    assert (await anyone.get(f"{api.url}/healthz")).ok() == {"status": "ok"}
    assert (await anyone.get(f"{api.url}/readyz")).ok()["missing"] == []
    assert (await api.get("/nothing")).refusal == (404, "route_not_found")
    assert (await api.send("DELETE", "/pipelines")).refusal == (405, "method_not_allowed")
