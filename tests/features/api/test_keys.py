async def test_a_key_is_shown_once_and_works_until_it_is_revoked(api, client):
    await client.create_pipeline("triage", {"steps": {"a": {"type": "probe"}}})
    made = await client.create_key("van", scope="ingest", streams=["van-*"], pipelines=["triage"])
    van = api.using(made.pop("key"))
    assert (made["streams"], made["pipelines"], made["revoked_at"]) == (["van-*"], ["triage"], None)
    assert (await client.list_keys())["data"][0] == made
    for stream, status in (("van-1", 201), ("bus-1", 403)):
        (await van.post("/files/fragmented", {"filename": "a", "stream": stream})).ok(status)
    revoked = await client.revoke_key(made["id"])
    assert revoked["revoked_at"]
    assert await client.revoke_key(made["id"]) == revoked
    assert (await van.get("/pipeline-runs")).refusal == (401, "unauthorized")


async def test_keys_of_the_same_instant_are_each_listed_once(api, store, stranger):
    now_ms = store.database.clock() + 1000
    store.database.clock = lambda: now_ms
    made = [(await api.post("/keys", {})).ok(201)["id"] for _ in range(5)]
    listed = [each["id"] for each in await api.every("/keys", limit=2)]
    assert listed == [*sorted(made, reverse=True), api.key.split("_")[1]]


async def test_a_bad_key_is_refused_with_every_issue(api):
    reply = await api.post("/keys", {"name": "a\nb", "streams": [""], "org": "other"})
    assert reply.issues == [
        ("name", "invalid_value"),
        ("org", "unknown_field"),
        ("streams.0", "out_of_range"),
    ]
    assert (
        await api.post("/keys", {"pipelines": [await api.new_pipeline({"a": {"type": "probe"}})]})
    ).issues == [("pipelines", "not_allowed")]
