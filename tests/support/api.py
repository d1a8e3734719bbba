"""A plain HTTP client for tests. It shares no code with Fragline's own."""

import asyncio
import base64
import hashlib
import json
import uuid
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import aiohttp

from tests.support import boxes
from tests.support.media import clip, split

ENDINGS = ("succeeded", "failed", "filtered", "cancelled")


async def until(look, limit_s=60):
    """The first true value that `look` gives."""
    pause_s = 0.02
    async with asyncio.timeout(limit_s):
        while not (found := await look()):
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.1, 0.2)  # or a long wait takes the CPU from what it waits for
    return found


@asynccontextmanager
async def running(work):
    """In the background. If it has failed by the end, so does the test."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def digest_header(body):
    return {
        "Content-Digest": f"sha-256=:{base64.b64encode(hashlib.sha256(body).digest()).decode()}:"
    }


def segment(step_type, window_ms=2000, overlap_ms=0, **fields):
    granularity = {"mode": "segment", "window_ms": window_ms, "overlap_ms": overlap_ms}
    return {"type": step_type, "granularity": granularity, **fields}


MAIN_STEPS = {
    "probe": {"type": "probe"},
    "frames": segment("sample_frames"),
    "scenes": segment("detect_scenes"),
}


def warnings_of(file):
    return sorted(warning["code"] for warning in file["warnings"])


def statuses(run):
    return {step["step_key"]: step["status"] for step in run["steps"]}


@dataclass
class Reply:
    status: int
    headers: Any
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        assert self.json["message"]
        return self.status, self.json["error"]

    @property
    def issues(self):
        return sorted((issue["path"], issue["code"]) for issue in self.json["issues"])

    def ok(self, *expected):
        assert self.status in (expected or (200,)), self.body
        return self.json


@dataclass
class Api:
    session: aiohttp.ClientSession
    url: str
    key: str | None
    upload_url: str | None = None

    def using(self, key):
        return replace(self, key=key)

    async def send(self, method, path, headers=None, **options):
        base = self.upload_url if self.upload_url and method in ("PUT", "PATCH") else self.url
        url = path if path.startswith("http") else f"{base}/api/v1{path}"
        credentials = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        headers = credentials | (headers or {})
        async with self.session.request(method, url, headers=headers, **options) as response:
            return Reply(response.status, response.headers, await response.read())

    async def get(self, path, headers=None, **query):
        return await self.send("GET", path, headers, params=query or None)

    async def post(self, path, body=None, headers=None):
        return await self.send("POST", path, headers, json=body)

    async def put(self, path, body, chunks=None):
        return await self.send("PUT", path, digest_header(body), data=chunks or body)

    async def read(self, path, **query):
        return (await self.get(path, **query)).ok()

    async def download(self, path, **query):
        reply = await self.get(path, **query)
        assert reply.status == 200, reply.body
        return reply.body

    async def every(self, path, field="data", **query):
        items = []
        while True:
            page = await self.read(path, **query)
            items += page[field]
            if page["next_cursor"] is None:
                return items
            query["cursor"] = page["next_cursor"]

    async def new_file(self, init=None):
        file_id = (await self.post("/files/fragmented", {"filename": "clip.mp4"})).ok(201)["id"]
        if init:
            (await self.put(f"/files/{file_id}/init", init)).ok()
        return file_id

    async def put_fragment(self, file_id, index, body):
        return await self.put(f"/files/{file_id}/fragments/{index}", body)

    async def put_fragments(self, file_id, bodies, first=0):
        for index, body in enumerate(bodies, first):
            (await self.put_fragment(file_id, index, body)).ok()

    async def seal(self, file_id, count):
        return (await self.post(f"/files/{file_id}/seal", {"fragment_count": count})).ok()

    async def upload(self, data):
        init, fragments = split(data)
        file_id = await self.new_file(init)
        await self.put_fragments(file_id, fragments)
        await self.seal(file_id, len(fragments))
        return file_id

    async def synthetic(self, seconds):
        """A sealed file with a boundary each second, whose samples do not decode."""
        file_id = await self.new_file(boxes.init())
        await self.put_fragments(file_id, [b"".join(boxes.seconds(seconds))])
        await self.seal(file_id, 1)
        return file_id

    async def register(self, path, service, **options):
        """As an endpoint or a webhook."""
        made = (await self.post(path, {"url": service.url, **options})).ok(201)
        service.id, service.secret = made["id"], made["signing_secret"]
        return service

    async def has_status(self, run_id, status):
        async def look():
            return (await self.run(run_id))["status"] == status

        await until(look)

    async def file(self, file_id):
        return await self.read(f"/files/{file_id}")

    async def content(self, file_id):
        return await self.download(f"/files/{file_id}/content")

    async def settled(self, file_id):
        """The file, once it is ready or has failed."""

        async def look():
            file = await self.file(file_id)
            return file if file["status"] in ("ready", "failed") else None

        return await until(look)

    async def new_pipeline(self, steps):
        body = {"name": str(uuid.uuid4()), "definition": {"steps": steps}}
        return (await self.post("/pipelines", body)).ok(201)["id"]

    async def start(self, steps, file_id):
        body = {"pipeline_id": await self.new_pipeline(steps), "file_id": file_id}
        return (await self.post("/pipeline-runs", body)).ok(201)["id"]

    async def in_mid_upload(self, steps):
        """A file with 3 of its 6 fragments, a run that has its first `frames`, and all 6."""
        init, fragments = split(clip(audio=False))
        file_id = await self.new_file(init)
        run_id = await self.start(steps, file_id)
        await self.put_fragments(file_id, fragments[:3])
        await self.some_outputs(run_id, "frames", 1)
        return file_id, run_id, fragments

    async def run(self, run_id):
        return await self.read(f"/pipeline-runs/{run_id}")

    async def ended(self, run_id, limit_s=60):
        async def look():
            run = await self.run(run_id)
            return run if run["status"] in ENDINGS else None

        return await until(look, limit_s)

    async def succeeded(self, run_id, limit_s=60):
        run = await self.ended(run_id, limit_s)
        assert run["status"] == "succeeded", run
        return run

    async def outputs(self, run_id, namespace):
        return await self.every(f"/pipeline-runs/{run_id}/outputs/{namespace}", "outputs")

    async def some_outputs(self, run_id, namespace, count):
        async def look():
            outputs = await self.outputs(run_id, namespace)
            return outputs if len(outputs) >= count else None

        return await until(look)

    async def windows(self, run_id, step_key):
        return await self.every(f"/pipeline-runs/{run_id}/windows/{step_key}")

    async def has_each_window_once(self, run_id, counts):
        """By step key, in the outputs, the states and the history of a run that has ended."""
        finished = [
            e for e in await self.events(run_id) if e["topic"].startswith("pipeline_window")
        ]
        for key, count in counts.items():
            told = sorted(
                event["window"]["index"] for event in finished if event["step_key"] == key
            )
            assert told == [*range(count)]
            for listed in (await self.outputs(run_id, key), await self.windows(run_id, key)):
                assert [each["window"]["index"] for each in listed] == told

    async def frames(self, run_id, namespace):
        """Each frame's `t_ms`, `pts_ms` and JPEG."""
        listed = await self.every(f"/pipeline-runs/{run_id}/frames/{namespace}")
        anyone = self.using(None)
        return [(f["t_ms"], f["pts_ms"], await anyone.download(f["url"])) for f in listed]

    async def cuts(self, run_id, namespace):
        outputs = await self.outputs(run_id, namespace)
        return [cut for each in outputs for cut in each["output"]["annotations"]]

    async def events(self, run_id, headers=None):
        """Of a run that ends."""
        reply = await self.get(f"/pipeline-runs/{run_id}/events", headers)
        assert reply.headers["Content-Type"] == "text/event-stream"
        lines = reply.body.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]
