"""One upload from start to end: making or resuming the file, and choosing how to send it."""

import asyncio
import hashlib
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from fragline.client.api import ApiRoutes
from fragline.client.transport import content_digest, path_of
from fragline.errors import MediaError, PipelineApiError
from fragline.resources import File, PipelineRun
from fragline.upload.byte_sender import ByteSender
from fragline.upload.card import as_text, modified_at, read_sidecar
from fragline.upload.feed import Feed, ResumePoint
from fragline.upload.fragment_sender import FragmentSender
from fragline.upload.growing import EndJudge
from fragline.upload.link import Listener, Request, Uplink, UploadProgress, tell
from fragline.upload.recording import Form, Index, MediaSource, Recording, name_of

MAX_IN_FLIGHT = 8
_LONGEST_POLL_S = 2.0


@dataclass(frozen=True)
class UploadResult:
    file: File
    warnings: list[str] = field(default_factory=list)  # of sidecars that were not sent


class Facts(NamedTuple):
    """Where and when a file was recorded."""

    stream: str | None = None
    labels: Mapping[str, str] | None = None
    recorded_at: datetime | str | None = None
    camera: str | None = None
    timezone: str | None = None
    path: str | None = None
    kind: str | None = None
    named_at: str | None = None
    modified_at: datetime | None = None
    length_ms: int | None = None


def filename_of(source: MediaSource) -> str:
    name = Path(name_of(source)).name
    return as_text(name)[-255:] if name else "stream"


def is_open(file: File) -> bool:
    return file["status"] in ("created", "uploading", "receiving")


async def start_run_once(
    client: ApiRoutes, pipeline_id: str, file_id: str, external_id: str | None
) -> PipelineRun:
    """Start a run on the file, or find the one that an earlier attempt at its upload started."""
    key = f"upload:{file_id}:{pipeline_id}"
    return await client.create_pipeline_run(
        pipeline_id, file_id, external_id=external_id, idempotency_key=key
    )


async def runs_of_other_cameras(client: ApiRoutes, run: PipelineRun) -> list[PipelineRun]:
    """Return the run's twin on each other camera of its recording.

    The server starts them when it finds the cameras. If it found those before the run, this does.
    """
    twins, pipeline_id = list[PipelineRun](), run["pipeline_id"]
    for file_id in (await client.get_file(run["file_id"]))["sibling_file_ids"]:
        page = await client.list_pipeline_runs(file_id=file_id, pipeline_id=pipeline_id, limit=1)
        twins += page["data"] or [
            await start_run_once(client, pipeline_id, file_id, run["external_id"])
        ]
    return twins


async def send_sidecar(client: ApiRoutes, link: Uplink, file_id: str, path: Path) -> None:
    """Attach a sidecar unless the file has it, or raise a `MediaError` if it cannot be."""
    data, name = await asyncio.to_thread(read_sidecar, path), filename_of(path)
    stored = await link.with_retries(lambda: client.list_file_attachments(file_id))
    if (name, hashlib.sha256(data).hexdigest()) in ((a["name"], a["sha256"]) for a in stored):
        return
    request, url = Request(), path_of("files", file_id, "attachments", name)
    headers = {"Content-Type": "application/octet-stream", **content_digest(data)}

    async def attempt() -> None:
        async with link.send(request, "PUT", url, headers, data):
            pass

    try:
        await link.deliver(len(data), attempt)
    except PipelineApiError as error:
        if error.code != "too_large":
            raise
        raise MediaError.about(str(path), error.message, error.code) from None


@dataclass
class Uploader:
    client: ApiRoutes
    link: Uplink
    source: MediaSource
    on_created: Listener[File] | None = None
    form: Form = "best"
    realtime: bool = False
    follow: EndJudge | None = None
    max_in_flight: int = MAX_IN_FLIGHT
    ended_at_s: Callable[[], float] | None = None  # asked at the end, of a file with no time in it
    sidecars: Sequence[Path] = ()

    async def upload_new(self, filename: str | None, facts: Facts) -> UploadResult:
        """Upload into a new file, which is made only once the source is known to be usable."""
        name, key = filename or filename_of(self.source), str(uuid.uuid4())
        with self._feed(ResumePoint(None, []), None) as feed:
            recording = await feed.recording()
            file = await self.link.with_retries(
                lambda: self.client.create_fragmented_file(
                    name, idempotency_key=key, **facts._asdict()
                )
            )
            return await self._send(file, ResumePoint(None, []), feed, recording)

    async def resume(self, file_id: str) -> UploadResult:
        file = await self.link.with_retries(lambda: self.client.get_file(file_id))
        if file["upload_method"] == "live":
            raise PipelineApiError(409, "upload_method_conflict", "The file is a live push's.")
        stored = await self.link.with_retries(lambda: self._stored(file))
        is_bytes = file["upload_method"] != "fragments"
        form: Form | None = "bytes" if is_bytes else "fragments" if stored.init_sha256 else None
        with self._feed(stored, form) as feed:
            return await self._send(file, stored, feed, await feed.recording())

    async def until_converted(self, result: UploadResult) -> UploadResult:
        """Wait until the server has read the last of a file, or converted it, and judged it."""
        file, pause_s = result.file, 0.05
        while file["status"] == "processing" and file["duration_ms"] is None:
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.5, _LONGEST_POLL_S)
            file = await self.link.with_retries(lambda: self.client.get_file(result.file["id"]))
        if error := file["error"]:
            raise MediaError.about(name_of(self.source), error["message"], error["code"])
        await self.link.report(total_bytes=file["byte_size"], watermark_ms=file["watermark_ms"])
        return replace(result, file=file)

    def _feed(self, stored: ResumePoint, form: Form | None) -> Feed:
        return Feed(self.source, form or self.form, self.follow, stored, self.realtime)

    async def _stored(self, file: File) -> ResumePoint:
        client, file_id = self.client, file["id"]
        if file["upload_method"] != "fragments":
            return ResumePoint(None, [each async for each in client.iterate_file_pieces(file_id)])
        await client.forget_held_fragments(file_id)
        fragments = [each async for each in client.iterate_file_fragments(file_id)]
        return ResumePoint(
            (await client.list_file_fragments(file_id, limit=1))["init_sha256"], fragments
        )

    async def _send(
        self, file: File, stored: ResumePoint, feed: Feed, recording: Recording
    ) -> UploadResult:
        await tell(self.on_created, file)
        left_out = await self._send_sidecars(file["id"]) if self.sidecars else []
        return UploadResult(await self._send_media(file, stored, feed, recording), left_out)

    async def _send_sidecars(self, file_id: str) -> list[str]:
        """They go first, so that windows have their telemetry. Return why any did not go."""
        left_out = []
        for path in self.sidecars:
            try:
                await send_sidecar(self.client, self.link, file_id, path)
            except MediaError as error:  # the footage comes first
                left_out.append(str(error))
        return left_out

    async def _send_media(
        self, file: File, stored: ResumePoint, feed: Feed, recording: Recording
    ) -> File:
        offset = sum(piece["byte_size"] for piece in stored.pieces)
        self.link.progress = UploadProgress(file["id"], recording.byte_size, offset, offset)
        if recording.init is None:
            return await self._send_bytes(file, feed, offset, recording.moov)
        sender, file_id = FragmentSender(self.link, file["id"], self.max_in_flight), file["id"]
        await sender.send_init(recording.init_bytes)
        count = await sender.send_all(feed, len(stored.pieces), offset + len(recording.init_bytes))
        if is_open(file) and await feed.has_more():
            file = await self.link.with_retries(lambda: self.client.begin_file_tail(file_id, count))
            return await self._send_bytes(file, feed, file["next_byte"], None)
        return await self.link.with_retries(lambda: self.client.seal_file(file_id, count))

    async def _send_bytes(self, file: File, feed: Feed, offset: int, index: Index | None) -> File:
        if not is_open(file) and await feed.has_more():
            raise PipelineApiError(
                409, "file_sealed", "The file is sealed, and the source is longer."
            )
        sender = ByteSender(self.link, file["id"], offset)
        if index and index.is_late:
            await sender.send_index(index)
        await sender.send_all(feed)
        ended_at = modified_at(self.ended_at_s()) if self.ended_at_s else None
        await sender.finish({"Recorded-Until": ended_at.isoformat()} if ended_at else {})
        return await self.link.with_retries(lambda: self.client.get_file(file["id"]))
