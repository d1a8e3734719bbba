"""Every route, tried with every kind of credential on real things."""

import base64
import re
from dataclasses import dataclass, field, replace
from unittest.mock import patch
from urllib.parse import urlencode

import pytest

from api.http.app import KEYLESS_ROUTES, ROUTES, create_app
from api.http.routing import API_PREFIX
from api.server import engine
from store.access.tokens import Grant, SessionGrant
from store.database import now_ms
from store.summaries import overview
from tests.features.api.stock import FROM_OUR_PAGE, PROBE, RECORDING, SPAN, cookie_of
from tests.support.service import calling
from tests.support.ways import push, tus_create

# Who may call what. It repeats the routes' own declarations on purpose: to add a route, or to open
# one wider, takes a line here too.
PEOPLE_ONLY = """
    GET /files                                      POST /files/{file_id}/delete
    GET /files/{file_id}/pipeline-metadata          POST /url-token
    GET /files/{file_id}/pipeline-metadata/{namespace}
    POST /files/{file_id}/hold                      DELETE /files/{file_id}/hold
    POST /pipelines                                 GET /pipelines/{pipeline_id}
    POST /pipelines/{pipeline_id}/archive           POST /pipelines/{pipeline_id}/versions
    GET /pipelines/{pipeline_id}/versions           GET /pipelines/{pipeline_id}/versions/{version}
    POST /pipelines/{pipeline_id}/promote
    POST /pipeline-runs/{run_id}/cancel             POST /pipeline-runs/{run_id}/retry
    GET /pipeline-runs/{run_id}/frames/{namespace}
    POST /pipeline-endpoints                        GET /pipeline-endpoints
    GET /pipeline-endpoints/{endpoint_id}           POST /pipeline-endpoints/{endpoint_id}/archive
    GET /pipeline-reviews                           GET /pipeline-reviews/{review_id}
    POST /pipeline-reviews/{review_id}/approve      POST /pipeline-reviews/{review_id}/reject
    POST /pipeline-batches                          GET /pipeline-batches
    GET /pipeline-batches/{batch_id}                POST /pipeline-batches/{batch_id}/cancel
    POST /webhooks                                  GET /webhooks
    GET /webhooks/{webhook_id}                      DELETE /webhooks/{webhook_id}
    GET /webhooks/{webhook_id}/deliveries
    POST /keys                  GET /keys           POST /keys/{key_id}/revoke
    POST /definitions/check     GET /audit          GET /usage      GET /findings
    PATCH /files/{file_id}                          GET /files/{file_id}/route
    GET /files/{file_id}/attachments/{name}
    GET /files/{file_id}/filmstrip                  GET /files/{file_id}/frame-times
    GET /pipeline-runs/{run_id}/timeline            GET /pipeline-reviews/{review_id}/inputs
    GET /pipeline-reviews/{review_id}/renders      GET /stalled-uploads
    GET /pipeline-runs/{run_id}/annotations/{namespace}             GET /streams
    GET /streams/{stream}                           GET /streams/{stream}/coverage
    POST /clips     GET /clips      GET /clips/{clip_id}            POST /clips/{clip_id}/cancel
    POST /shares    GET /shares     GET /shares/{share_id}          POST /shares/{share_id}/revoke
    GET /files/{file_id}/manifest
"""
# A token that is made for one of these opens the others in its group, and no other group's.
MEDIA_TOKEN_SCOPES = {
    "content": "GET /files/{file_id}/content",
    "tracks": "GET /files/{file_id}/tracks/{track}  GET /files/{file_id}/index",
    "telemetry": "GET /files/{file_id}/telemetry",
    "clip": "GET /files/{file_id}/clip",
    "moment": "GET /files/{file_id}/thumbnail",
    "frames": "GET /files/{file_id}/pipeline-frames/{frame_id}/{t_ms}",
    "playback": """
        GET /files/{file_id}/hls/master.m3u8    GET /files/{file_id}/hls/{track}.m3u8
        GET /files/{file_id}/dash/manifest.mpd  GET /files/{file_id}/segments/{track}/init.mp4
        GET /files/{file_id}/segments/{track}/{time}.m4s    GET /files/{file_id}/proxy
    """,
}
MEDIA_TOKEN_TOO = " ".join(MEDIA_TOKEN_SCOPES.values())
STREAM_TOKEN_TOO = """
    GET /streams/{stream}/hls/master.m3u8           GET /streams/{stream}/hls/{track}.m3u8
    GET /streams/{stream}/hls/{file_id}/{track}/init.mp4
    GET /streams/{stream}/hls/{file_id}/{track}/{time}.m4s
"""
DEVICE_TOO = """
    POST /streams/{stream}/cards/{card}             GET /streams/{stream}/cards/{card}/requests
    POST /streams/{stream}/cards/{card}/requests/{request_id}/decline
    POST /streams/{stream}/cards/{card}/requests/{request_id}/excerpt
    POST /files                 POST /files/fragmented              POST /tus       POST /tus/
    GET /files/md5/{md5}        POST /files/{file_id}/upload-token  GET /pipelines
    POST /files/{file_id}/verify                    POST /files/{file_id}/paths
    POST /pipeline-runs         GET /pipeline-runs                  GET /pipeline-runs/{run_id}
    GET /pipeline-runs/{run_id}/outputs/{namespace}
    GET /pipeline-runs/{run_id}/windows/{step_key}  GET /pipeline-runs/{run_id}/events
"""
DEVICE_AND_UPLOAD_TOKEN_TOO = """
    GET /files/{file_id}            GET /files/{file_id}/progress   GET /files/{file_id}/pieces
    GET /files/{file_id}/attachments                PUT /files/{file_id}/attachments/{name}
    PUT /files/{file_id}/moov       POST /files/{file_id}/tail
    PUT /files/{file_id}/init       PUT /files/{file_id}/fragments/{index}
    GET /files/{file_id}/fragments  DELETE /files/{file_id}/fragments/held
    GET /files/{file_id}/upload     POST /files/{file_id}/upload    POST /files/{file_id}/seal
    HEAD /tus/{file_id}     PATCH /tus/{file_id}    DELETE /tus/{file_id}   POST /tus/{file_id}
"""
DEVICE_AND_PASSWORD_TOO = "PUT /ingest/{stream}  POST /ingest/{stream}  GET /ingest/{stream}"
SESSION_ONLY = "GET /session"
ANYBODY = """
    POST /session       DELETE /session     POST /pipeline-callbacks/{token}
    GET /openapi.json   GET /definition.schema.json     OPTIONS /tus    GET /manifest-key
"""
LINK_ONLY = "GET /s/{rest}"
# They are no part of the table, and hold nobody's data.
BESIDE_THE_TABLE = """
    GET /healthz  GET /readyz  GET /metrics  OPTIONS /tus/{rest}  GET /  GET /dashboard/{path}
"""


def listed(text):
    return re.findall(r"([A-Z]+) (/\S*)", text)


OWNER = {"key", "session"}
LET_IN = {
    route: holders
    for text, holders in (
        (PEOPLE_ONLY, OWNER),
        (MEDIA_TOKEN_TOO, OWNER | {"media token", "media token in the query"}),
        (STREAM_TOKEN_TOO, OWNER | {"stream token"}),
        (DEVICE_TOO, OWNER | {"device"}),
        (DEVICE_AND_UPLOAD_TOKEN_TOO, OWNER | {"device", "upload token"}),
        (DEVICE_AND_PASSWORD_TOO, OWNER | {"device", "password"}),
        (SESSION_ONLY, {"session"}),
        (ANYBODY, {"nobody"}),
    )
    for route in listed(text)
}
UNAUTHORIZED, FORBIDDEN = (401, "unauthorized"), (403, "forbidden")
NOTHING = "00000000-0000-4000-8000-000000000000"
ID_PATTERN = r'"(?:file_)?id":"([^"]+)"'


def holders_of(route):
    return LET_IN[route.method, route.path.removeprefix(API_PREFIX)]


@dataclass
class Credential:
    bearer: str | None = None
    headers: dict = field(default_factory=dict)
    query: dict = field(default_factory=dict)


class Holders:
    """All who may come with a request that names `file_id`."""

    def __init__(self, stock, services):
        self.stock, self.api, self.services = stock, stock.api, services

    async def sign_up(self):
        api = self.api
        self.cookie = await cookie_of(api) | FROM_OUR_PAGE
        self.other_device = (await api.post("/keys", {"scope": "ingest"})).ok(201)["key"]
        self.revoked = (await api.post("/keys", {})).ok(201)
        (await api.post(f"/keys/{self.revoked['id']}/revoke")).ok()
        url = f"/streams/cam/hls/master.m3u8?{urlencode(SPAN)}"
        self.stream_token = (await api.post("/url-token", {"url": url})).ok()["token"]
        self.link = (await api.read(f"/shares/{self.stock.names['share_id']}"))["url"].split("/")[
            -1
        ]
        self.other_file_id = await self.stock.van.new_file()
        return self

    def _tokens(self, file_id, key_id=None, left_ms=3_600_000):
        grant = Grant(file_id, key_id or self.api.key.split("_")[1], now_ms() + left_ms)
        media, upload = self.services.tokens.make(grant), self.services.upload_tokens.make(grant)
        return {
            "media token": Credential(media),
            "media token in the query": Credential(query={"media_token": media}),
            "upload token": Credential(upload),
        }

    def _session(self, key_id, left_ms):
        token = self.services.session_tokens.make(SessionGrant(NOTHING, key_id, now_ms() + left_ms))
        return Credential(headers={"Cookie": f"fragline_session={token}"} | FROM_OUR_PAGE)

    def valid(self, file_id):
        password = base64.b64encode(f"camera:{self.stock.van.key}".encode()).decode()
        return self._tokens(file_id) | {
            "nobody": Credential(),
            "stream token": Credential(self.stream_token),
            "key": Credential(self.api.key),
            "session": Credential(headers=self.cookie),
            "device": Credential(self.stock.van.key),
            "password": Credential(headers={"Authorization": f"Basic {password}"}),
        }

    def refused(self, file_id, let_in, method):
        """Each with its name, and the refusal that it must get."""
        key, revoked_id = self.api.key, self.revoked["id"]
        forbidden = FORBIDDEN if "key" in let_in else UNAUTHORIZED
        for name, credential in self.valid(file_id).items():
            if name not in let_in:
                yield (
                    name,
                    credential,
                    UNAUTHORIZED if name in ("nobody", "password") else forbidden,
                )
        for name, credential in self._tokens(self.other_file_id).items():
            yield f"another file's {name}", credential, forbidden
        for name, credential in self._tokens(file_id, left_ms=-1).items():
            yield f"an expired {name}", credential, UNAUTHORIZED
        for name, credential in self._tokens(file_id, revoked_id).items():
            if name in let_in:
                yield f"a revoked key's {name}", credential, UNAUTHORIZED
        yield "a revoked key", Credential(self.revoked["key"]), UNAUTHORIZED
        yield "a wrong secret", Credential(key[:-1] + "01"[key.endswith("0")]), UNAUTHORIZED
        yield "a link's token", Credential(self.link), UNAUTHORIZED
        yield "the same in the query", Credential(query={"media_token": self.link}), UNAUTHORIZED
        yield "nonsense", Credential("nonsense"), UNAUTHORIZED
        yield "an expired session", self._session(key.split("_")[1], -1), UNAUTHORIZED
        yield "a revoked key's session", self._session(revoked_id, 3_600_000), UNAUTHORIZED
        if method not in ("GET", "HEAD"):
            yield "a forged form", Credential(headers={"Cookie": self.cookie["Cookie"]}), FORBIDDEN

    async def send(self, request, credential):
        return await request.send(
            self.api.using(credential.bearer), credential.headers, **credential.query
        )


@pytest.fixture
def services(store, settings, roles):
    return engine.make_services(store, settings, roles)


def unmatched(app):
    """The routes that have no rule, and the rules that have no route."""
    served = app.router.routes()
    found = {(each.method, each.resource.canonical.removeprefix(API_PREFIX)) for each in served}
    ruled = {*LET_IN, *listed(LINK_ONLY), *listed(BESIDE_THE_TABLE)}
    return found ^ (ruled | {("HEAD", path) for method, path in ruled if method == "GET"})


def test_each_route_has_an_access_rule(services):
    app = create_app(services)
    assert unmatched(app) == set()
    app.router.add_post("/new", ROUTES[0].handler)
    assert unmatched(app) == {("POST", "/new")}


def is_refused_as(reply, refusal):
    return reply.refusal == refusal if reply.body else reply.status == refusal[0]  # a HEAD


def thing_named(request):
    """The kind of the first thing of the stock that the request names."""
    if "{card}" in request.path:
        return None if request.path.endswith("}") else "card"
    if request.path.startswith("/streams/") and "{file_id}" not in request.path:
        return "stream"
    if named := re.search(r"\{(\w+)_id\}|\{md5\}", request.path):
        return named[1] or "file"
    if request.path == "/clips" and request.body:
        return "stream"
    return "file" if request.names["file_id"] in str(request.body) else None


async def check_that_others_see_nothing(request, owner, stranger, other_device):
    thing = thing_named(request)
    ours = {text for name, text in request.names.items() if name.endswith("_id")}
    if request.path == "/usage":  # which has counts, and no ids
        assert (await request.send(owner, key_name="van")).ok()["key"]["stored_bytes"]
        assert not (await request.send(stranger, key_name="van")).ok()["key"]["stored_bytes"]
        theirs = (await request.send(stranger)).ok()
        assert theirs["organization"]["stored_bytes"] == theirs["key"]["stored_bytes"]
    elif request.path == "/stalled-uploads":  # which tells only of the files that are asked for
        file_id = await owner.new_file()
        with patch.object(overview, "SILENT_AFTER_MS", 0):
            assert (await request.send(owner, file_id=file_id)).ok()["data"]
            assert not (await request.send(stranger, file_id=file_id)).ok()["data"]
    elif (
        request.path == "/streams/{stream}/cards/{card}"
    ):  # by which a stranger would have a stream
        request = request.naming(stream="theirs")
    elif request.method == "GET" and not thing:
        shown = re.findall(ID_PATTERN, (await request.send(owner)).body.decode())
        assert shown, f"The stock has nothing for {request.path} to show."
        ours |= set(shown)
    for other in filter(None, (stranger, other_device)):
        reply = await request.send(other)
        told = (request.method, request.path, reply.body)
        if thing:
            codes = {thing, "pipeline"} if request.path.startswith("/pipeline") else {thing}
            assert any(is_refused_as(reply, (404, f"{each}_not_found")) for each in codes), told
        elif not (other is other_device and request.path == "/pipelines"):  # it may run any
            assert reply.status < 300 or reply.status == 404, told
            assert not [each for each in ours if each.encode() in reply.body], told


async def test_each_route_lets_in_whom_its_rule_names_and_nobody_else(stock, stranger, services):
    holders = await Holders(stock, services).sign_up()
    # Streams go first, as the stranger's push makes one of the same name.
    for route in sorted(
        (*ROUTES, *KEYLESS_ROUTES), key=lambda it: not re.search("/streams/|/clips", it.path)
    ):
        stock.device = stock.api
        let_in, request = holders_of(route), await stock.request_for(route)
        if "nobody" not in let_in:
            for name, credential, refusal in holders.refused(
                request.names["file_id"], let_in, route.method
            ):
                reply = await holders.send(request, credential)
                assert is_refused_as(reply, refusal), (route.name, name, reply.body)
            if route.method == "GET":
                head = await replace(request, method="HEAD").send(stock.api.using(None))
                assert head.status == 401, route.name
        if "key" in let_in:
            other_device = stock.api.using(holders.other_device) if "device" in let_in else None
            await check_that_others_see_nothing(request, stock.api, stranger, other_device)
        # The very request that was refused, so it was not refused for a flaw of its own.
        for name in sorted(let_in):
            if "{card}" in route.path:  # which is its reporter's alone
                stock.device = stock.van if name == "device" else stock.api
                request = await stock.request_for(route)
            reply = await holders.send(request, holders.valid(request.names["file_id"])[name])
            assert reply.status in route.statuses, (route.name, name, reply.body)
            request = await stock.request_for(route)


async def test_a_token_opens_the_routes_of_its_scope_and_no_others(stock):
    api, scopes = stock.api, MEDIA_TOKEN_SCOPES.items()
    scope_of = {path: scope for scope, text in scopes for _, path in listed(text)}
    requests = [await stock.request_for(r) for r in ROUTES if "media token" in holders_of(r)]
    for made_for in (*scope_of, "/files/{file_id}", "/files/{file_id}/"):
        url = api.url + API_PREFIX + made_for.format_map(stock.names)
        holder = api.using((await api.post("/url-token", {"url": url})).ok()["token"])
        for request in requests:
            reply = await request.send(holder)
            pair = (scope_of.get(made_for), scope_of[request.path])
            if pair[0] in (None, pair[1]) or pair == ("clip", "moment"):  # which lies in its span
                assert reply.status == 200, (made_for, request.path, reply.body)
            else:
                assert reply.refusal == FORBIDDEN, (made_for, request.path)


async def test_an_id_in_a_body_or_a_query_reaches_nothing_of_another_organization(stock, stranger):
    """Each request is the stranger's own but for one id, so no other check can refuse it."""
    ours, file_id = stock.names, await stranger.synthetic(1)
    own = {"file_id": file_id, "pipeline_id": await stranger.new_pipeline(PROBE["steps"])}
    for thing in ("file", "pipeline"):
        run = own | {f"{thing}_id": ours[f"{thing}_id"]}
        batch = {"pipeline_id": run["pipeline_id"], "runs": [{"file_id": run["file_id"]}]}
        for path, body in (("/pipeline-runs", run), ("/pipeline-batches", batch)):
            assert (await stranger.post(path, body)).refusal == (404, f"{thing}_not_found")
    for reply in (
        await tus_create(stranger, 1, pipeline=ours["pipeline_id"]),
        await push(stranger, "cam", RECORDING, pipeline=ours["pipeline_id"]),
    ):
        assert reply.refusal == (404, "pipeline_not_found")
    definition = {"definition": {"steps": {"a": calling(ours["endpoint_id"])}}}
    for path, body in (
        ("/pipelines", definition | {"name": "a"}),
        (f"/pipelines/{own['pipeline_id']}/versions", definition),
        ("/definitions/check", definition),
    ):
        assert [code for _, code in (await stranger.post(path, body)).issues] == [
            "endpoint_not_found"
        ]
    for path, name in (
        *(("/pipeline-runs", name) for name in ("file_id", "pipeline_id", "batch_id")),
        ("/audit", "file_id"),
    ):
        assert await stock.api.every(path, **{name: ours[name]})
        assert await stranger.every(path, **{name: ours[name]}) == []
    strip = await stranger.read(f"/files/{file_id}/filmstrip", run_id=ours["run_id"])
    assert strip == {"frames": []}
    frame = await stranger.get(f"/files/{file_id}/pipeline-frames/{ours['frame_id']}/0")
    assert frame.refusal == (404, "frame_not_found")

    creation = ("/files/fragmented", {"filename": "a"}, {"Idempotency-Key": "1"})
    for each in (stock.api, stranger):
        (await each.post(*creation)).ok(201)
    pushed_id = (await push(stranger, "cam", RECORDING)).ok()["file_id"]
    assert (await stranger.file(pushed_id))["previous_file_id"] is None


@pytest.mark.embedded_only
async def test_each_route_that_hands_out_footage_is_in_the_audit_log(stock):
    for route in ROUTES:
        is_footage = "media token" in holders_of(route) or route.name == "get_stream_media_segment"
        if is_footage and route.name != "get_file_index":
            viewer = (await stock.api.post("/keys", {"name": route.name})).ok(201)["key"]
            await (await stock.request_for(route)).send(stock.api.using(viewer))
            entries = await stock.api.every("/audit", actor=route.name, action="file.fetched")
            assert [each["file_id"] for each in entries] == [stock.names["file_id"]], route.name


async def test_the_routes_beside_the_table_show_nobodys_things(stock):
    anybody, ids = stock.api.using(None), [v for n, v in stock.names.items() if n.endswith("_id")]
    for method, path in listed(BESIDE_THE_TABLE):
        if method == "GET":
            body = await anybody.download(anybody.url + path.format(path="index.html"))
            assert not [each for each in ids if each.encode() in body], path


async def test_nonsense_in_a_path_is_never_a_server_error(stock):
    for route in ROUTES:
        request = await stock.request_for(route)
        for part in re.findall(r"\{(\w+)\}", route.path):
            for nonsense in (NOTHING, "%00", "9" * 40, "..%2F..", "%FF", "-1"):
                # A push makes its stream, and a PUT its attachment, under any name that can be.
                if (
                    part == "card"
                    and "requests" not in route.path
                    and nonsense in (NOTHING, "9" * 40, "-1")
                ):
                    continue  # a report makes its card
                if part not in ("stream", "name") or route.method == "GET" or nonsense == "%00":
                    reply = await request.naming(**{part: nonsense}).send(stock.api)
                    assert reply.status in (404, 422), (route.name, part, nonsense)
