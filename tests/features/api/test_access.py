import re

from store.access.keys import create_key, revoke_key
from tests.support.media import clip
from tests.support.service import calling


async def test_another_organization_cannot_borrow_a_file_or_an_endpoint(service, api, stranger):
    file_id, endpoint = await api.synthetic(1), await api.register("/pipeline-endpoints", service)
    theirs = await stranger.new_pipeline({"a": {"type": "probe"}})
    run = await stranger.post("/pipeline-runs", {"pipeline_id": theirs, "file_id": file_id})
    runs = [{"file_id": file_id}]
    batch = await stranger.post("/pipeline-batches", {"pipeline_id": theirs, "runs": runs})
    assert run.refusal == batch.refusal == (404, "file_not_found")
    definition = {"steps": {"a": calling(endpoint.id)}}
    borrowed = await stranger.post("/pipelines", {"name": "a", "definition": definition})
    assert borrowed.issues == [("steps.a.with.endpoint_id", "endpoint_not_found")]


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
