import asyncio
import codecs
import json
import re

import pytest

from api.server.settings import Role
from fragline import parse_definition

PROBE = {"steps": {"a": {"type": "probe"}}}
OTHER = {"steps": {"b": {"type": "probe"}}}


@pytest.fixture
def roles():
    return {Role.API}


async def create(api, name, definition=PROBE):
    return await api.post("/pipelines", {"name": name, "definition": definition})


async def test_a_pipeline_gains_versions_until_it_is_archived(api):
    pipeline = (await create(api, "night'; --")).ok(201)
    path, first = f"/pipelines/{pipeline['id']}", pipeline["latest_version"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", pipeline["created_at"])
    assert first["definition"] == parse_definition(PROBE).normal_form
    assert (await create(api, "night'; --")).refusal == (409, "pipeline_name_taken")

    racing = (api.post(f"{path}/versions", {"definition": OTHER}) for _ in range(3))
    assert sorted(reply.status for reply in await asyncio.gather(*racing)) == [200, 200, 201]
    assert (await api.post(f"{path}/versions", {"definition": PROBE})).ok() == first
    assert [each["version"] for each in await api.every(f"{path}/versions", limit=1)] == [2, 1]
    assert await api.read(f"{path}/versions/1") == first
    assert (await api.get(f"{path}/versions/3")).refusal == (404, "pipeline_version_not_found")

    archived = (await api.post(f"{path}/archive")).ok()
    assert archived["archived_at"]
    assert (await api.post(f"{path}/archive")).ok() == archived
    refused = await api.post(f"{path}/versions", {"definition": PROBE})
    assert refused.refusal == (409, "pipeline_archived")
    again = (await create(api, "night'; --")).ok(201)
    assert await api.every("/pipelines", name="night'; --") == [again]
    assert await api.every("/pipelines", include_archived="true") == [again, archived]


async def test_pages_are_newest_first_and_unmoved_by_new_rows(api):
    for number in range(5):
        (await create(api, f"p{number}")).ok(201)
    first = await api.read("/pipelines", limit=2)
    (await create(api, "newer")).ok(201)
    rest = await api.every("/pipelines", limit=2, cursor=first["next_cursor"])
    assert [each["name"] for each in first["data"] + rest] == ["p4", "p3", "p2", "p1", "p0"]
    assert (await api.read("/pipelines", limit=6))["next_cursor"] is None


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ({"limit": 0}, "out_of_range"),
        ({"limit": 201}, "out_of_range"),
        ({"limit": "ten"}, "invalid_type"),
        ({"cursor": "é"}, "invalid_value"),
        ({"name": "a\0"}, "invalid_value"),
        ({"nmae": "a"}, "unknown_field"),
    ],
)
async def test_a_bad_query_names_its_parameter(api, query, code):
    reply = await api.get("/pipelines", **query)
    assert (reply.refusal, reply.issues) == ((422, "invalid_request"), [(*query, code)])


async def test_bodies_that_are_not_what_a_route_takes(api):
    async def post(data):
        return await api.send("POST", "/pipelines", data=data)

    assert "line 2" in (await post(b'{\n"name": }')).json["message"]
    for broken in (b"", b"\xff", b'"\\ud800"', b"[" * 5000, b'{"name": NaN}'):
        assert (await post(broken)).refusal == (400, "invalid_json")
    assert (await post(b" " * ((1 << 20) + 1))).refusal == (413, "too_large")
    assert (await post(b"[]")).issues == [("", "invalid_type")]
    assert (await post(b'{"name": 1, "x": 1}')).issues == [
        ("definition", "required"),
        ("name", "invalid_type"),
        ("x", "unknown_field"),
    ]
    (await post(codecs.BOM_UTF8 + json.dumps({"name": "p", "definition": PROBE}).encode())).ok(201)
