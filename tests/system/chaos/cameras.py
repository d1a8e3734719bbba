"""A sender for each way in, which looks for all that was acknowledged before it resends."""

import asyncio
import hashlib
import random
from dataclasses import dataclass, field
from itertools import accumulate

from tests.support import ways
from tests.support.api import digest_header
from tests.support.media import FRAGMENTED, as_stream, clip, late_moov, split
from tests.system.chaos.fleet import PutOffError, persistently

LENGTH_S = 6  # with a fragment each second
_CUT_FRAMES = (7, 20, 33, 40, 52)
_LONGEST_PAUSE_S = 0.3


@dataclass
class Recording:
    """What a camera sends, and all that the server has said of it."""

    name: str
    cut_ms: int
    data: bytes = field(repr=False)
    file_id: str | None = None
    run_id: str | None = None
    acknowledged_bytes: int = 0
    acknowledgement_count: int = 0
    is_sent: bool = False
    fault_count: int = 0
    watermarks_ms: dict = field(default_factory=dict)  # of the file, and of each step
    results: dict = field(default_factory=dict, repr=False)  # by step key and window

    def note_bytes(self, byte_count):
        assert byte_count >= self.acknowledged_bytes, f"{self} is back at byte {byte_count}"
        self.acknowledged_bytes = byte_count
        self.acknowledgement_count += 1

    def note_watermarks(self, told_ms, known_ms):
        """`known_ms` is from before the request, as answers can overtake each other."""
        for name, mark_ms in told_ms.items():
            assert mark_ms >= known_ms.get(name, 0), f"{self}: {name} fell to {mark_ms} ms"
            self.watermarks_ms[name] = max(mark_ms, self.watermarks_ms.get(name, 0))

    async def check_stored(self, api):
        """An open file's `content` leaves out an unfinished fragment, and its `pieces` do not."""
        if not self.file_id:
            return
        byte_count, known_ms = self.acknowledged_bytes, dict(self.watermarks_ms)
        file, lost = await api.file(self.file_id), f"{self} has lost acknowledged bytes"
        self.note_watermarks({"file": file["watermark_ms"]}, known_ms)
        stored = b""
        if file["tracks"]:
            stored = (await api.get(f"/files/{self.file_id}/content")).body
            assert self.data.startswith(stored), f"{lost}: {stored[:200]}"
        if len(stored) < byte_count:
            assert file["status"] != "ready", f"{lost}: it is ready with {len(stored)}"
            end = 0
            for piece in await api.every(f"/files/{self.file_id}/pieces"):
                sent = self.data[end : (end := end + piece["byte_size"])]
                assert piece["sha256"] == hashlib.sha256(sent).hexdigest(), f"{lost}: {piece}"
            assert end >= byte_count, f"{lost}: its pieces end at {end}"


class Camera:
    """Sends one recording."""

    forms = ("fragmented",)

    def __init__(self, fleet, pipeline_id, name):
        self._once, self._api, self._pipeline_id = fleet.once, fleet.api, pipeline_id
        self._random = random.Random(name)
        cut, form = self._random.choice(_CUT_FRAMES), self._random.choice(self.forms)
        data = clip(
            LENGTH_S, audio=False, cuts=(cut,), movflags=FRAGMENTED * (form == "fragmented")
        )
        data = as_stream(data) if form == "MPEG-TS" else data
        self.recording = Recording(name, cut * 100, data)
        self._only_once = {"Idempotency-Key": name}

    async def send(self):
        await self._begin()
        while self.recording.acknowledged_bytes < len(self.recording.data):
            await self._pause()
            await persistently(self.recording, self._send_more, self._look_before_resending)
        await self._end()
        self.recording.is_sent = True

    async def _begin(self):
        raise NotImplementedError

    async def _send_more(self):
        raise NotImplementedError

    async def _end(self):
        """The last byte of a known length seals the file."""

    async def _look_before_resending(self):
        await self.recording.check_stored(self._api)

    async def _pause(self):
        await asyncio.sleep(self._random.uniform(0, _LONGEST_PAUSE_S))

    async def _create(self, path, **fields):
        body = {"filename": self.recording.name, **fields}
        file = (await self._api.post(path, body, self._only_once)).ok(200, 201)
        self.recording.file_id = file["id"]
        body = {"pipeline_id": self._pipeline_id, "file_id": file["id"]}
        run = (await self._api.post("/pipeline-runs", body, self._only_once)).ok(200, 201)
        self.recording.run_id = run["id"]

    def _next_piece(self):
        """Cut anywhere, so that most end inside a fragment."""
        at, data = self.recording.acknowledged_bytes, self.recording.data
        return at, data[at : at + self._random.randint(1, len(data) // 3)]


class InFragments(Camera):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        init, fragments = split(self.recording.data)
        self._bodies = [init, *fragments]
        self._ends = list(accumulate(map(len, self._bodies)))

    @property
    def _acknowledged_count(self):
        return sum(end <= self.recording.acknowledged_bytes for end in self._ends)


class ByFragments(InFragments):
    async def _begin(self):
        await self._create("/files/fragmented")

    async def _send_more(self):
        recording, count = self.recording, self._acknowledged_count
        path = f"/files/{recording.file_id}/" + (f"fragments/{count - 1}" if count else "init")
        known_ms = dict(recording.watermarks_ms)
        receipt = (await self._once.put(path, self._bodies[count])).ok()
        recording.note_bytes(self._ends[receipt["next_fragment"]])
        recording.note_watermarks({"file": receipt["watermark_ms"]}, known_ms)

    async def _end(self):
        await self._api.seal(self.recording.file_id, len(self._bodies) - 1)


class ByTus(Camera):
    forms = ("fragmented", "MPEG-TS")

    async def _begin(self):
        recording = self.recording
        metadata = ways.tus_metadata(filename=recording.name, pipeline=self._pipeline_id)
        told = {"Upload-Length": str(len(recording.data)), "Upload-Metadata": metadata}
        reply = await self._api.send("POST", "/tus", ways.TUS | told | self._only_once)
        assert reply.status == 201, reply.body
        recording.file_id = reply.headers["Location"].rsplit("/", 1)[1]
        (run,) = await self._api.every("/pipeline-runs", file_id=recording.file_id)
        recording.run_id = run["id"]

    async def _send_more(self):
        file_id = self.recording.file_id
        reply = await ways.tus_patch(self._once, file_id, *self._next_piece())
        if reply.status == 409:  # a request whose answer was lost has counted
            self.recording.note_bytes(await ways.tus_offset(self._once, file_id))
        else:
            assert reply.status == 204, reply.body
            self.recording.note_bytes(int(reply.headers["Upload-Offset"]))


class IndexFirst(ByTus):
    """The server puts the index in its place, once a request ends there."""

    forms = ("ordinary",)

    async def _begin(self):
        await super()._begin()
        self._moov_at = late_moov(data := self.recording.data)
        headers = digest_header(moov := data[self._moov_at :]) | {
            "Upload-Offset": str(self._moov_at)
        }
        path = f"/files/{self.recording.file_id}/moov"
        assert (await self._api.send("PUT", path, headers, data=moov)).status == 204

    def _next_piece(self):
        at, piece = super()._next_piece()
        return at, piece[: self._moov_at - at]


class AsWholeFile(Camera):
    forms = ("fragmented", "ordinary", "MPEG-TS")

    async def _begin(self):
        await self._create("/files", type="video", byte_size=len(self.recording.data))

    async def _send_more(self):
        file_id, total = self.recording.file_id, len(self.recording.data)
        reply = await ways.whole_chunk(self._once, file_id, *self._next_piece(), total)
        self.recording.note_bytes(reply.ok(201, 202)["next_byte"])


class ByLivePush(InFragments):
    """The stream's status acknowledges. After a break, the last acknowledged fragment is replayed.

    A push has no idempotency key. So that none which was given up can begin a second file, the
    body waits for `100 Continue`, and an empty request seals.
    """

    async def _begin(self):
        self._path = f"/ingest/{self.recording.name}"

    async def _send_more(self):
        async def body():
            yield self._bodies[0]
            for fragment in self._bodies[max(1, self._acknowledged_count - 1) :]:
                cut = self._random.randrange(1, len(fragment))
                yield fragment[:cut]
                await self._pause()
                yield fragment[cut:]

        await self._push(body(), more="1", pipeline=self._pipeline_id)
        self.recording.note_bytes(self._ends[-1])

    async def _end(self):
        await persistently(self.recording, lambda: self._push(b""), self._look_before_resending)

    async def _push(self, body, **query):
        known_ms = dict(self.recording.watermarks_ms)
        options = {"params": query, "data": body, "expect100": bool(body)}
        reply = await self._once.send("PUT", self._path, **options)
        if reply.status == 409 and reply.json["error"] == "stream_taken_over":
            raise PutOffError("A request that was given up has only now been read.")
        self._note_status(reply.ok(), known_ms)

    async def _look_before_resending(self):
        recording, known_ms = self.recording, dict(self.recording.watermarks_ms)
        reply = await self._api.get(self._path)
        if recording.file_id or reply.json.get("file_id"):
            self._note_status(reply.ok(), known_ms)
            end = self._ends[min(recording.watermarks_ms["file"] // 1000, LENGTH_S - 1)]
            if recording.watermarks_ms["file"] and end > recording.acknowledged_bytes:
                recording.note_bytes(end)
        await super()._look_before_resending()

    def _note_status(self, status, known_ms):
        recording = self.recording
        assert recording.file_id in (None, status["file_id"]), f"{recording} has a second file"
        recording.file_id, recording.run_id = status["file_id"], status["run_id"]
        recording.note_watermarks({"file": status["watermark_ms"]}, known_ms)


CAMERAS = {
    "fragments": ByFragments,
    "tus": ByTus,
    "index": IndexFirst,
    "whole": AsWholeFile,
    "live": ByLivePush,
}
