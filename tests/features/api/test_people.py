"""Every route, tried with each scope of a person's key and with each limit on it."""

import asyncio
import re
from unittest.mock import patch

import pytest

from api.http.app import ROUTES
from api.http.routing import API_PREFIX, Route
from store.clock.times import iso_time_of_day
from store.database import now_ms
from store.summaries import overview
from tests.features.api.stock import FROM_OUR_PAGE, cookie_of
from tests.features.api.test_route_table import (
    FORBIDDEN,
    ID_PATTERN,
    MEDIA_TOKEN_TOO,
    STREAM_TOKEN_TOO,
    UNAUTHORIZED,
    is_refused_as,
    listed,
)
from tests.features.sharing.support import copy_of, key_of
from tests.support.api import until
from tests.support.media import clip

pytestmark = [pytest.mark.heavy, pytest.mark.on_cluster_too]

KEYS = {
    "some streams": {"scope": "full", "streams": ["*"]},
    "read": {"scope": "read"},
    "redacted": {"scope": "read", "redacted_only": True},
    "review": {"scope": "review"},
    "audit": {"scope": "audit"},
}
TELEMETRY = "GET /files/{file_id}/telemetry"
# Who may call what, besides a full key with no limit. It repeats the routes' own declarations on
# purpose: to add a route, or to open one wider, takes a line here too.
RULES = {
    "": """
        POST /keys          GET /keys           POST /keys/{key_id}/revoke      GET /usage
        POST /definitions/check                 POST /pipelines
        POST /pipelines/{pipeline_id}/archive   POST /pipelines/{pipeline_id}/versions
        POST /pipelines/{pipeline_id}/promote   POST /pipeline-endpoints    GET /pipeline-endpoints
        GET /pipeline-endpoints/{endpoint_id}   POST /pipeline-endpoints/{endpoint_id}/archive
        POST /pipeline-batches                  GET /pipeline-batches
        GET /pipeline-batches/{batch_id}        POST /pipeline-batches/{batch_id}/cancel
        POST /webhooks      GET /webhooks       GET /webhooks/{webhook_id}
        DELETE /webhooks/{webhook_id}           GET /webhooks/{webhook_id}/deliveries
    """,
    "some streams": """
        POST /files     POST /files/fragmented  POST /tus   POST /tus/  GET /files/md5/{md5}
        PUT /files/{file_id}/init       PUT /files/{file_id}/fragments/{index}
        PUT /files/{file_id}/moov       POST /files/{file_id}/tail      POST /files/{file_id}/seal
        GET /files/{file_id}/fragments  DELETE /files/{file_id}/fragments/held
        GET /files/{file_id}/pieces     GET /files/{file_id}/progress   POST /files/{file_id}/paths
        GET /files/{file_id}/upload     POST /files/{file_id}/upload    POST /files/{file_id}/verify
        POST /files/{file_id}/upload-token      PUT /files/{file_id}/attachments/{name}
        HEAD /tus/{file_id}     PATCH /tus/{file_id}    DELETE /tus/{file_id}   POST /tus/{file_id}
        PUT /ingest/{stream}    POST /ingest/{stream}   GET /ingest/{stream}
        POST /streams/{stream}/cards/{card}     GET /streams/{stream}/cards/{card}/requests
        POST /streams/{stream}/cards/{card}/requests/{request_id}/decline
        POST /streams/{stream}/cards/{card}/requests/{request_id}/excerpt
        PATCH /files/{file_id}          POST /files/{file_id}/delete
        POST /files/{file_id}/hold      DELETE /files/{file_id}/hold
        POST /pipeline-runs     POST /pipeline-runs/{run_id}/cancel
        POST /pipeline-runs/{run_id}/retry      POST /clips     POST /clips/{clip_id}/cancel
        POST /shares            POST /shares/{share_id}/revoke
    """,
    "some streams, read": f"""
        {TELEMETRY} {STREAM_TOKEN_TOO}
        GET /files/{{file_id}}/route    GET /files/{{file_id}}/attachments
        GET /files/{{file_id}}/attachments/{{name}}     GET /files/{{file_id}}/pipeline-metadata
        GET /files/{{file_id}}/pipeline-metadata/{{namespace}}
        GET /streams    GET /streams/{{stream}}     GET /streams/{{stream}}/coverage
        GET /clips      GET /clips/{{clip_id}}      GET /findings   GET /stalled-uploads
        GET /pipelines  GET /pipelines/{{pipeline_id}}  GET /pipelines/{{pipeline_id}}/versions
        GET /pipelines/{{pipeline_id}}/versions/{{version}}
        GET /pipeline-runs  GET /pipeline-runs/{{run_id}}   GET /pipeline-runs/{{run_id}}/events
        GET /pipeline-runs/{{run_id}}/timeline  GET /pipeline-runs/{{run_id}}/outputs/{{namespace}}
        GET /pipeline-runs/{{run_id}}/windows/{{step_key}}
        GET /pipeline-runs/{{run_id}}/frames/{{namespace}}
        GET /pipeline-runs/{{run_id}}/annotations/{{namespace}}
    """,
    "some streams, read, redacted, review": MEDIA_TOKEN_TOO.replace(TELEMETRY, "")
    + " POST /url-token  GET /files/{file_id}/filmstrip  GET /files/{file_id}/frame-times",
    "some streams, read, redacted, review, audit": "GET /files/{file_id}",
    "some streams, read, redacted, audit": "GET /files  GET /files/{file_id}/manifest",
    "some streams, read, review": """
        GET /pipeline-reviews                       GET /pipeline-reviews/{review_id}
        GET /pipeline-reviews/{review_id}/inputs    GET /pipeline-reviews/{review_id}/renders
    """,
    "some streams, review": """
        POST /pipeline-reviews/{review_id}/approve  POST /pipeline-reviews/{review_id}/reject
    """,
    "some streams, audit": "GET /audit  GET /shares  GET /shares/{share_id}",
}
LET_IN = {route: names.split(", ") for names, text in RULES.items() for route in listed(text)}
OF_NO_STREAM = "/pipelines"  # whose definitions every searching key may read


def path_of(route):
    return route.path.removeprefix(API_PREFIX)


def let_in(route):
    return LET_IN[route.method, path_of(route)]


def without_rule(routes):
    return {(route.method, path_of(route)) for route in routes} ^ LET_IN.keys()


def test_each_route_has_a_rule_for_people():
    assert without_rule(ROUTES) == set()
    new = Route("GET", f"{API_PREFIX}/new", ROUTES[0].handler, (), ROUTES[0].access)
    assert without_rule([*ROUTES, new]) == {("GET", "/new")}


async def test_each_scope_opens_the_routes_of_its_rule_and_no_others(stock):
    api, file_id = stock.api, stock.names["file_id"]
    people = {name: await key_of(api, **key) for name, key in KEYS.items()}
    cookies = {name: await cookie_of(person) for name, person in people.items()}
    await api.start({"check": {"type": "review"}}, file_id)
    await until(lambda: people["review"].every("/pipeline-reviews", status="pending"))
    for route in ROUTES:
        request = await stock.request_for(route)
        for name in people.keys() - let_in(route):
            assert is_refused_as(await request.send(people[name]), FORBIDDEN), (route.name, name)
            if route.method == "GET":
                reply = await request.send(api.using(None), cookies[name])
                assert reply.refusal == FORBIDDEN, (route.name, name)
        for name in set(let_in(route)) - {"", "some streams"}:
            held = {"held": "true"} if (name, route.name) == ("audit", "list_files") else {}
            reply = await (await stock.request_for(route)).send(people[name], **held)
            if name == "redacted" and route.name != "list_files":  # this is an original
                assert reply.refusal == (404, "file_not_found"), route.name
            else:
                assert reply.status in route.statuses, (route.name, name, reply.body)


async def test_a_key_for_some_streams_has_all_of_those_and_nothing_of_others(stock):
    api = stock.api
    inside, outside = [await key_of(api, streams=[glob]) for glob in ("c?m", "van-*")]
    (await outside.post("/files/fragmented", {"filename": "a", "stream": "van-1"})).ok(201)
    theirs = await outside.read("/files")
    for route in (each for each in ROUTES if "some streams" in let_in(each)):
        request = await stock.request_for(route)
        if request.path.startswith(OF_NO_STREAM):
            continue
        if route.method != "GET" or "{" in request.path:
            assert (await request.send(outside)).status in (403, 404), route.name
        elif route.name == "list_stalled_uploads":
            asked = {"file_id": theirs["data"][0]["id"]}
            with patch.object(overview, "SILENT_AFTER_MS", 0):
                assert (await request.send(outside, **asked)).ok()["data"]
                assert not (await request.send(inside, **asked)).ok()["data"]
        else:
            shown = set(re.findall(ID_PATTERN, (await request.send(inside)).body.decode()))
            others = set(re.findall(ID_PATTERN, (await request.send(outside)).body.decode()))
            assert shown, route.name
            assert others <= {theirs["data"][0]["id"]}, route.name
        if request.names["file_id"] == stock.names["file_id"] and route.method == "GET":
            is_of_a_file_in_no_stream = route.name == "find_file_by_md5"
            reply = await request.send(inside)
            assert is_of_a_file_in_no_stream or reply.status in route.statuses, route.name
    moved = await inside.send("PATCH", f"/files/{stock.names['file_id']}", json={"stream": "van-1"})
    assert moved.refusal == FORBIDDEN


async def test_a_key_ends_at_its_expiry_with_all_that_it_made(stock, move_clock):
    api, file_id = stock.api, stock.names["file_id"]
    expires_at = iso_time_of_day(now_ms() + 600_000)
    brief = await key_of(api, expires_at=expires_at)
    cookie = await cookie_of(brief)
    token = (await brief.post("/url-token", {"url": f"/api/v1/files/{file_id}"})).ok()
    link = (await brief.post("/shares", {"file_id": file_id, "allow_unredacted": True})).ok(201)
    heir = (await brief.post("/keys", {})).ok(201)
    assert [each["expires_at"] for each in (token, link, heir)] == [expires_at] * 3
    run_id = await api.start({"check": {"type": "review"}}, file_id)
    events = asyncio.create_task(brief.events(run_id))
    requests = [await stock.request_for(route) for route in ROUTES]

    move_clock(11)
    for request in requests:
        assert is_refused_as(await request.send(brief), UNAUTHORIZED), request.path
    assert (await api.using(None).get("/files", cookie)).status == 401
    assert (await api.using(token["token"]).get(f"/files/{file_id}/content")).status == 401
    assert (await api.using(None).post("/session", {"key": brief.key}, FROM_OUR_PAGE)).status == 401
    assert (await api.read(f"/shares/{link['id']}"))["status"] == "expired"
    await events  # though its run still waits


async def test_a_reviewer_watches_a_file_only_while_its_review_waits(api):
    reviewer = await key_of(api, scope="review", name="rev")
    reviewed, other = [await api.upload(clip(1)) for _ in range(2)]
    await api.start({"check": {"type": "review"}}, reviewed)
    (review,) = await until(lambda: reviewer.every("/pipeline-reviews", status="pending"))
    token = (await reviewer.post("/url-token", {"url": f"/files/{reviewed}"})).ok()["token"]
    assert (await api.using(token).get(f"/files/{reviewed}/content")).status == 200
    assert (await api.using(token).get(f"/files/{reviewed}/telemetry")).refusal == FORBIDDEN
    for path in ("", "/content"):
        assert (await reviewer.get(f"/files/{other}{path}")).refusal == (404, "file_not_found")
    assert (await reviewer.post("/url-token", {"url": f"/files/{other}"})).status == 404

    decided = (await reviewer.post(f"/pipeline-reviews/{review['id']}/approve")).ok()
    assert decided["decided_by"] == "rev"
    for holder in (reviewer, api.using(token)):
        assert (await holder.get(f"/files/{reviewed}/content")).refusal == FORBIDDEN
    assert (await reviewer.get(f"/pipeline-reviews/{review['id']}/inputs")).refusal == FORBIDDEN


async def test_a_copy_counts_as_being_of_its_sources_stream(api):
    original = await api.upload(clip(1))
    (await api.send("PATCH", f"/files/{original}", json={"stream": "truck-1"})).ok()
    (await api.post(f"/files/{original}/hold", {"reason": "The driver is suspected"})).ok()
    first = await copy_of(api, original)
    second = await copy_of(api, first)
    viewer = await key_of(api, scope="read", redacted_only=True, streams=["truck-*"])
    files = await viewer.every("/files")
    assert [(each["id"], each["hold"]) for each in files] == [(second, None), (first, None)]
    assert await viewer.content(second) == await api.content(second)
    assert "truck-1" not in (await viewer.get(f"/files/{second}/manifest")).body.decode()
    for query in ({"near": "52,13,100"}, {"held": "true"}):
        assert (await viewer.get("/files", **query)).refusal == FORBIDDEN

    (await api.send("PATCH", f"/files/{original}", json={"stream": "van-1"})).ok()
    assert await viewer.every("/files") == []
    assert (await viewer.get(f"/files/{second}/content")).status == 404


async def test_a_key_shows_when_it_was_last_used(api, move_clock):
    async def last_used():
        return next(k["last_used_at"] for k in await api.every("/keys") if k["name"] == "auditor")

    auditor = await key_of(api, scope="audit")
    assert await last_used() is None
    await auditor.read("/audit")
    first = await last_used()
    move_clock(2)
    await auditor.read("/audit")
    assert await last_used() > first


@pytest.mark.parametrize(
    ("key", "field"),
    [
        ({"scope": "review", "redacted_only": True}, "redacted_only"),
        ({"expires_at": "2020-01-01T00:00:00Z"}, "expires_at"),
    ],
)
async def test_a_limit_that_cannot_hold_is_refused(api, key, field):
    assert (await api.post("/keys", key)).issues == [(field, "not_allowed")]
