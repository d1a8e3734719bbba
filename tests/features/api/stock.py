"""One real thing of each kind, and for each route a request on them that succeeds."""

import hashlib
import re
import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from api.http.routing import API_PREFIX
from tests.support import boxes
from tests.support.api import digest_header, segment, until
from tests.support.media import clip
from tests.support.service import calling
from tests.support.ways import TUS, TUS_BODY, by_live, by_whole, tus_file, whole_file

FROM_OUR_PAGE = {"X-Requested-With": "Fragline"}
INIT, FRAGMENT = boxes.init(), boxes.muxed(0)
RECORDING = INIT + FRAGMENT
MOOV = b"\0\0\0\x08moov"
SPAN = {"from": "2026-03-01T14:03:00Z", "to": "2026-03-01T14:03:02Z"}
ON_CARD = {"id": "a", "path": "a.mp4", "named_at": "2026-03-02T00:00:00", "length_ms": 3_600_000}
REPORT = {"listing": "1", "changed": [ON_CARD]}
PROBE = {"steps": {"a": {"type": "probe"}}}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    names: dict  # for the parts of the path
    headers: dict = field(default_factory=dict)
    query: dict = field(default_factory=dict)
    body: Any = None  # bytes, or JSON

    async def send(self, api, headers=None, **query):
        body = {"data" if isinstance(self.body, bytes) else "json": self.body}
        path, headers = self.path.format_map(self.names), self.headers | (headers or {})
        return await api.send(self.method, path, headers, params=self.query | query, **body)

    def naming(self, **names):
        return replace(self, names=self.names | names)


class Stock:
    """Its files belong to the device `van`. Only `fill` needs a worker."""

    def __init__(self, api, service):
        self.api, self.service, self.names = api, service, {}
        self.device = api  # whose card the requests are for
        self._asked_s = 0

    async def fill(self):
        api, names = self.api, self.names
        device = (await api.post("/keys", {"name": "van", "scope": "ingest"})).ok(201)
        self.van = van = api.using(device["key"])
        names |= {"key_id": device["id"], "stream": "cam", "version": 1, "track": 1, "index": 0}
        names["webhook_id"] = (await api.register("/webhooks", self.service, topics=["*"])).id
        names["file_id"] = await van.upload(clip(2, cuts=(5,)))
        await van.settled(names["file_id"])  # or it could not be shared yet
        told = {"stream": "cam", "recorded_at": SPAN["from"]}
        (await api.send("PATCH", f"/files/{names['file_id']}", json=told)).ok()
        names |= await self._share() | {"card": "sd"} | await self._request()
        names["name"] = "a.txt"
        (await van.put(f"/files/{names['file_id']}/attachments/a.txt", b"a")).ok(201)
        steps = {"frames": segment("sample_frames"), "scenes": segment("detect_scenes")}
        run = await api.succeeded(await api.start(steps, names["file_id"]))
        names |= {"run_id": run["id"], "pipeline_id": run["pipeline_id"], "t_ms": 0}
        playlist = await api.download(f"/files/{names['file_id']}/hls/1.m3u8")
        names["time"] = int(re.findall(rb"(\d+)\.m4s", playlist)[0])
        names |= {"namespace": "frames", "step_key": "frames", "frame_id": run["steps"][0]["id"]}
        self._pipeline_name = (await api.read(f"/pipelines/{run['pipeline_id']}"))["name"]
        names["md5"] = hashlib.md5(RECORDING).hexdigest()
        await van.settled(await by_whole(van, RECORDING, md5=names["md5"]))
        await by_live(van, RECORDING, stream="cam")
        self._reviewed = await api.new_pipeline({"check": {"type": "review"}})
        self._short_file = await van.synthetic(1)
        (await api.send("PATCH", f"/files/{self._short_file}", json={"stream": "cam"})).ok()
        names |= await self._batch() | await self._review()
        names["endpoint_id"] = (await api.register("/pipeline-endpoints", self.service)).id
        await api.start({"a": calling(self.service.id)}, self._short_file)
        (heard,) = await self.service.has_heard(1, lambda each: b'"callback"' in each.body)
        names["token"] = heard["callback"]["url"].rpartition("/")[2]
        return self

    async def request_for(self, route):
        """What it would use up is made anew for it."""
        request = Request(route.method, route.path.removeprefix(API_PREFIX), self.names)
        return replace(request.naming(**await self._spare(route.name)), **self._sent(route.name))

    async def _spare(self, operation):
        api, van = self.api, self.van
        match operation:
            case "put_file_init" | "put_file_moov" | "delete_file" | "hold_file":
                return {"file_id": await van.new_file()}
            case "put_file_fragment" | "forget_held_fragments":
                return {"file_id": await van.new_file(INIT)}
            case "seal_file" | "begin_file_tail":
                await van.put_fragments(file_id := await van.new_file(INIT), [FRAGMENT])
                return {"file_id": file_id}
            case "upload_file_chunk":
                return {"file_id": await whole_file(van, len(RECORDING))}
            case (
                "get_tus_offset"
                | "append_to_tus_upload"
                | "delete_tus_upload"
                | "override_tus_method"
            ):
                return {"file_id": await tus_file(van, len(RECORDING))}
            case "push_stream" | "post_stream":
                return {"stream": str(uuid.uuid4())}
            case "archive_pipeline" | "create_pipeline_version":
                return {"pipeline_id": await api.new_pipeline({"a": {"type": "join"}})}
            case "cancel_pipeline_run":
                return await self._run()
            case "retry_pipeline_run":
                made = await self._run()
                (await api.post(f"/pipeline-runs/{made['run_id']}/cancel")).ok()
                return made
            case "approve_pipeline_review" | "reject_pipeline_review":
                return await self._review()
            case "cancel_pipeline_batch":
                return await self._batch()
            case "archive_pipeline_endpoint":
                return await self._new("endpoint_id", "/pipeline-endpoints", url=self.service.url)
            case "delete_webhook":
                return await self._new("webhook_id", "/webhooks", **self._hook())
            case (
                "report_card"
                | "await_footage_requests"
                | "decline_footage_request"
                | "create_excerpt"
                | "cancel_clip"
            ):
                return await self._request()
            case "get_stream_media_playlist":
                return {"track": 0}
            case "revoke_share":
                return await self._share()
            case "revoke_key":
                return await self._new("key_id", "/keys")
        return {}

    def _sent(self, operation):
        run = {name: self.names[name] for name in ("pipeline_id", "file_id")}
        batch = {"pipeline_id": run["pipeline_id"], "runs": [{"file_id": run["file_id"]}]}
        size = len(RECORDING)
        bodies = {
            "create_fragmented_file": {"filename": "a"},
            "create_file": {"filename": "a", "type": "video", "byte_size": size},
            "put_file_init": INIT,
            "put_file_moov": MOOV,
            "put_file_attachment": b"a",
            "add_file_path": {"path": "RO/a.mp4", "kind": "event"},
            "update_file": {},
            "begin_file_tail": {"fragment_count": 1},
            "put_file_fragment": FRAGMENT,
            "seal_file": {"fragment_count": 1},
            "upload_file_chunk": RECORDING,
            "append_to_tus_upload": RECORDING,
            "push_stream": RECORDING,
            "post_stream": RECORDING,
            "create_url_token": {"url": f"/api/v1/files/{run['file_id']}/content"},
            "create_pipeline": {"name": str(uuid.uuid4()), "definition": PROBE},
            "create_pipeline_version": {"definition": PROBE},
            "promote_pipeline_version": {"version": 1},
            "check_definition": {"definition": PROBE},
            "create_pipeline_run": run,
            "create_pipeline_batch": batch,
            "create_pipeline_endpoint": {"url": self.service.url},
            "create_webhook": self._hook(),
            "create_key": {},
            "create_share": {"file_id": run["file_id"], "allow_unredacted": True},
            "create_clip": {"stream": "cam", **SPAN},
            "report_card": REPORT,
            "decline_footage_request": {"reason": "over_budget"},
            "create_excerpt": {
                "format": "mp4",
                "start_ms": self._asked_s * 1000,
                "end_ms": self._asked_s * 1000 + 1000,
            },
            "hold_file": {"reason": "A claim"},
            "create_session": {"key": self.api.key},
            "post_callback": {"status": "heartbeat"},
        }
        headers = {
            "put_file_init": digest_header(INIT),
            "put_file_attachment": digest_header(b"a"),
            "put_file_moov": digest_header(MOOV) | {"Upload-Offset": "100"},
            "put_file_fragment": digest_header(FRAGMENT),
            "upload_file_chunk": {"Content-Range": f"bytes 0-{size - 1}/{size}"},
            "create_tus_upload": TUS | {"Upload-Length": str(size)},
            "get_tus_offset": TUS,
            "delete_tus_upload": TUS,
            "append_to_tus_upload": TUS_BODY | {"Upload-Offset": "0"},
            "override_tus_method": TUS | {"X-HTTP-Method-Override": "DELETE"},
            "create_session": FROM_OUR_PAGE,
            "delete_session": FROM_OUR_PAGE,
        }
        query = {"name": self._pipeline_name} if operation == "list_pipelines" else {}
        query = SPAN if re.match("get_stream_(?!health)", operation) else query
        return {
            "body": bodies.get(operation),
            "headers": headers.get(operation, {}),
            "query": query,
        }

    def _hook(self):
        return {"url": self.service.url, "topics": ["file.failed"]}

    async def _new(self, name, path, **body):
        return {name: (await self.api.post(path, body)).ok(201)["id"]}

    async def _share(self):
        terms = {"allow_unredacted": True, "allow_download": True}
        return await self._new("share_id", "/shares", file_id=self.names["file_id"], **terms)

    async def _request(self):
        """A clip of a second that nobody has asked for yet, and the request for it."""
        card = "/streams/cam/cards/sd"
        (await self.device.post(card, REPORT)).ok()
        self._asked_s += 2
        times = (
            f"2026-03-02T00:{s // 60:02}:{s % 60:02}Z" for s in (self._asked_s, self._asked_s + 1)
        )
        made = await self._new(
            "clip_id", "/clips", stream="cam", **dict(zip(SPAN, times, strict=True))
        )
        asked = await self.device.read(f"{card}/requests")
        return made | {"request_id": asked["requests"][-1]["id"]}

    async def _run(self):
        body = {"pipeline_id": self._reviewed, "file_id": self._short_file}
        return await self._new("run_id", "/pipeline-runs", **body)

    async def _batch(self):
        body = {"pipeline_id": self._reviewed, "runs": [{"file_id": self._short_file}]}
        return await self._new("batch_id", "/pipeline-batches", **body)

    async def _review(self):
        run = await self._run()
        (review,) = await until(lambda: self.api.every("/pipeline-reviews", **run))
        return {"review_id": review["id"]}


async def cookie_of(api):
    reply = await api.using(None).post("/session", {"key": api.key}, FROM_OUR_PAGE)
    reply.ok()
    return {"Cookie": reply.headers["Set-Cookie"].partition(";")[0]}
