"""The API as typed coroutines: one for each route, and an iterator for each list."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Self, cast

import orjson

from fragline import resources as r
from fragline.client.control import ControlRoutes
from fragline.client.fleet import FleetRoutes
from fragline.client.routes import text_of
from fragline.client.sharing import SharingRoutes
from fragline.client.transport import GIVE_UP_AFTER_S, Backoff, content_digest, path_of
from fragline.errors import PipelineApiError, ServerUnreachableError
from fragline.json_text import to_json

FileFilter = str | list[str] | datetime | bool | None
FileChange = str | Mapping[str, str] | datetime | None

_SLOWEST_STORE_BYTES_PER_S = 5_000_000
_RUN_ENDINGS = {f"pipeline_run.{end}" for end in ("completed", "failed", "filtered", "cancelled")}


class ApiRoutes(ControlRoutes, FleetRoutes, SharingRoutes):
    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.transport.close()

    # Pipelines

    async def create_pipeline(self, name: str, definition: Mapping[str, Any]) -> r.Pipeline:
        body = {"name": name, "definition": definition}
        return cast(r.Pipeline, await self._post("/pipelines", body, may_repeat=False))

    async def get_pipeline(self, pipeline_id: str) -> r.Pipeline:
        return cast(r.Pipeline, await self._get(path_of("pipelines", pipeline_id)))

    async def find_pipeline(self, id_or_name: str) -> r.Pipeline:
        try:
            return await self.get_pipeline(id_or_name)
        except PipelineApiError as error:
            if error.code not in ("pipeline_not_found", "forbidden"):  # a device only looks up
                raise
        for named in (await self._get("/pipelines", name=id_or_name or " "))["data"]:
            return cast(r.Pipeline, named)
        message = f"No pipeline has the id or name {id_or_name!r}."
        raise PipelineApiError(404, "pipeline_not_found", message)

    async def list_pipelines(
        self, *, include_archived: bool = False, limit: int | None = None, cursor: str | None = None
    ) -> r.Page[r.Pipeline]:
        query = {"include_archived": include_archived, "limit": limit, "cursor": cursor}
        return cast(r.Page[r.Pipeline], await self._get("/pipelines", **query))

    def iterate_pipelines(self, *, include_archived: bool = False) -> AsyncIterator[r.Pipeline]:
        return self._iterate("/pipelines", include_archived=include_archived)

    async def archive_pipeline(self, pipeline_id: str) -> r.Pipeline:
        return cast(r.Pipeline, await self._post(path_of("pipelines", pipeline_id, "archive")))

    async def create_pipeline_version(
        self, pipeline_id: str, definition: Mapping[str, Any], *, promote: bool = True
    ) -> r.PipelineVersion:
        """Add a version, or return the one that already has this definition's digest."""
        path = path_of("pipelines", pipeline_id, "versions")
        body = {"definition": definition, "promote": promote}
        return cast(r.PipelineVersion, await self._post(path, body))

    async def promote_pipeline_version(
        self, pipeline_id: str, version: int, *, stream: str | None = None
    ) -> r.Pipeline:
        """Make this the version that runs use when they name none: in these streams, or all."""
        path = path_of("pipelines", pipeline_id, "promote")
        return cast(r.Pipeline, await self._post(path, {"version": version, "stream": stream}))

    async def get_pipeline_version(self, pipeline_id: str, version: int) -> r.PipelineVersion:
        path = path_of("pipelines", pipeline_id, "versions", version)
        return cast(r.PipelineVersion, await self._get(path))

    async def list_pipeline_versions(
        self, pipeline_id: str, *, limit: int | None = None, cursor: str | None = None
    ) -> r.Page[r.PipelineVersion]:
        path = path_of("pipelines", pipeline_id, "versions")
        return cast(r.Page[r.PipelineVersion], await self._get(path, limit=limit, cursor=cursor))

    def iterate_pipeline_versions(self, pipeline_id: str) -> AsyncIterator[r.PipelineVersion]:
        return self._iterate(path_of("pipelines", pipeline_id, "versions"))

    # Runs

    async def create_pipeline_run(
        self,
        pipeline_id: str,
        file_id: str,
        *,
        version: int | None = None,
        external_id: str | None = None,
        idempotency_key: str | None = None,
    ) -> r.PipelineRun:
        body = {"pipeline_id": pipeline_id, "file_id": file_id}
        options = {"version": version, "external_id": external_id}
        created = await self._create("/pipeline-runs", body | options, idempotency_key)
        return cast(r.PipelineRun, created)

    async def get_pipeline_run(self, run_id: str) -> r.PipelineRun:
        return cast(r.PipelineRun, await self._get(path_of("pipeline-runs", run_id)))

    async def list_pipeline_runs(
        self, /, *, limit: int | None = None, cursor: str | None = None, **filters: str | None
    ) -> r.Page[r.PipelineRun]:
        """List runs, by `status`, `pipeline_id`, `file_id`, `batch_id` and `external_id`."""
        page = await self._get("/pipeline-runs", limit=limit, cursor=cursor, **filters)
        return cast(r.Page[r.PipelineRun], page)

    def iterate_pipeline_runs(self, /, **filters: str | None) -> AsyncIterator[r.PipelineRun]:
        return self._iterate("/pipeline-runs", **filters)

    async def cancel_pipeline_run(self, run_id: str) -> r.PipelineRun:
        return cast(r.PipelineRun, await self._post(path_of("pipeline-runs", run_id, "cancel")))

    async def retry_pipeline_run(self, run_id: str) -> r.PipelineRun:
        path = path_of("pipeline-runs", run_id, "retry")
        return cast(r.PipelineRun, await self._post(path, may_repeat=False))

    async def watch_pipeline_run(
        self, run_id: str, *, after: int = 0, give_up_after_s: float = GIVE_UP_AFTER_S
    ) -> AsyncIterator[r.RunEvent]:
        """Yield each event once and in order, over broken connections, until the run has ended."""
        await self.get_pipeline_run(run_id)  # a wrong address or id fails now, not after retries
        path, backoff = path_of("pipeline-runs", run_id, "events"), Backoff(give_up_after_s)
        while True:
            topic = ""
            try:
                position = {"Last-Event-ID": str(after)}
                async with self.transport.open("GET", path, headers=position) as response:
                    if response.status == 204:
                        return
                    backoff.renew()
                    async for line in response.content:
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            event: r.RunEvent = orjson.loads(line.removeprefix(b"data:"))
                            after, topic = event["sequence"], event["topic"]
                            yield event
            except (ServerUnreachableError, PipelineApiError) as trouble:
                await backoff.wait_or_raise(trouble)
            else:
                if topic in _RUN_ENDINGS:
                    return
                await asyncio.sleep(0.5)  # the server is stopping

    async def wait_for_pipeline_run(self, run_id: str) -> r.PipelineRun:
        async for _ in self.watch_pipeline_run(run_id):
            pass
        return await self.get_pipeline_run(run_id)

    # Results

    async def get_pipeline_run_outputs(
        self, run_id: str, namespace: str, *, limit: int | None = None, cursor: str | None = None
    ) -> r.OutputPage:
        path = path_of("pipeline-runs", run_id, "outputs", namespace)
        return cast(r.OutputPage, await self._get(path, limit=limit, cursor=cursor))

    def iterate_pipeline_run_outputs(
        self, run_id: str, namespace: str
    ) -> AsyncIterator[r.WindowOutput]:
        return self._iterate(path_of("pipeline-runs", run_id, "outputs", namespace))

    def iterate_pipeline_run_windows(
        self, run_id: str, step_key: str
    ) -> AsyncIterator[r.WindowState]:
        return self._iterate(path_of("pipeline-runs", run_id, "windows", step_key))

    def iterate_pipeline_run_frames(self, run_id: str, namespace: str) -> AsyncIterator[r.Frame]:
        return self._iterate(path_of("pipeline-runs", run_id, "frames", namespace))

    async def get_frame(self, file_id: str, step_run_id: str, t_ms: int) -> bytes:
        """Return the JPEG."""
        chunks = self._download(path_of("files", file_id, "pipeline-frames", step_run_id, t_ms))
        return b"".join([chunk async for chunk in chunks])

    async def list_file_pipeline_metadata(self, file_id: str) -> list[r.FileNamespace]:
        path = path_of("files", file_id, "pipeline-metadata")
        return [each async for each in self._iterate(path)]

    async def get_file_pipeline_metadata(
        self, file_id: str, namespace: str, *, limit: int | None = None, cursor: str | None = None
    ) -> r.OutputPage:
        path = path_of("files", file_id, "pipeline-metadata", namespace)
        return cast(r.OutputPage, await self._get(path, limit=limit, cursor=cursor))

    def iterate_file_pipeline_metadata(
        self, file_id: str, namespace: str
    ) -> AsyncIterator[r.WindowOutput]:
        return self._iterate(path_of("files", file_id, "pipeline-metadata", namespace))

    # Files

    async def create_fragmented_file(
        self,
        filename: str,
        *,
        idempotency_key: str | None = None,
        stream: str | None = None,
        labels: Mapping[str, str] | None = None,
        recorded_at: datetime | str | None = None,
        camera: str | None = None,
        timezone: str | None = None,
        path: str | None = None,
        kind: str | None = None,
        named_at: str | None = None,
        modified_at: datetime | str | None = None,
        length_ms: int | None = None,
    ) -> r.File:
        facts = {"stream": stream, "camera": camera, "labels": dict(labels or {}) or None}
        times = {"recorded_at": text_of(recorded_at), "modified_at": text_of(modified_at)}
        card = {"path": path, "kind": kind, "timezone": timezone, "named_at": named_at}
        body = {"filename": filename, **facts, **times, **card, "length_ms": length_ms}
        return cast(r.File, await self._create("/files/fragmented", body, idempotency_key))

    async def list_file_fragments(
        self, file_id: str, *, limit: int | None = None, cursor: str | None = None
    ) -> r.FragmentPage:
        path = path_of("files", file_id, "fragments")
        return cast(r.FragmentPage, await self._get(path, limit=limit, cursor=cursor))

    def iterate_file_fragments(self, file_id: str) -> AsyncIterator[r.StoredFragment]:
        return self._iterate(path_of("files", file_id, "fragments"))

    async def forget_held_fragments(self, file_id: str) -> r.FragmentReceipt:
        path = path_of("files", file_id, "fragments", "held")
        return cast(r.FragmentReceipt, await self._delete(path))

    def iterate_file_pieces(self, file_id: str) -> AsyncIterator[r.ContentPiece]:
        """Yield the size and hash of each stored piece of the uploaded bytes, in order."""
        return self._iterate(path_of("files", file_id, "pieces"))

    async def get_stream(self, stream: str) -> r.StreamStatus:
        """Return the stream's newest file, and whether a live push is connected."""
        return cast(r.StreamStatus, await self._get(path_of("ingest", stream)))

    async def seal_file(
        self, file_id: str, fragment_count: int, warnings: Sequence[r.LeftOut] = ()
    ) -> r.File:
        body = {"fragment_count": fragment_count, "warnings": list(warnings) or None}
        return cast(r.File, await self._post(path_of("files", file_id, "seal"), body))

    async def begin_file_tail(self, file_id: str, fragment_count: int) -> r.File:
        """Say that what follows these fragments is no whole one, and will come by tus."""
        body = {"fragment_count": fragment_count}
        return cast(r.File, await self._post(path_of("files", file_id, "tail"), body))

    async def get_file(self, file_id: str) -> r.File:
        return cast(r.File, await self._get(path_of("files", file_id)))

    async def list_files(
        self, /, *, limit: int | None = None, cursor: str | None = None, **filters: FileFilter
    ) -> r.Page[r.File]:
        """List files, by `status`, `stream`, `camera`, `label`, `source_file_id`, time and `near`.

        `label` is one, or a list. `stream` may be a pattern such as `truck-*`. Deleted files are
        listed unless `include_deleted` is false.
        """
        page = await self._get("/files", limit=limit, cursor=cursor, **filters)
        return cast(r.Page[r.File], page)

    def iterate_files(self, /, **filters: FileFilter) -> AsyncIterator[r.File]:
        return self._iterate("/files", **filters)

    async def update_file(self, file_id: str, /, **changes: FileChange) -> r.File:
        """Correct `recorded_at`, `stream`, `camera` or `labels`. None clears any but the first."""
        body = to_json({name: text_of(value) for name, value in changes.items()}, "invalid_request")
        sent = await self._send("PATCH", path_of("files", file_id), "application/json", body)
        return cast(r.File, sent)

    async def add_file_path(self, file_id: str, path: str, kind: str) -> r.File:
        """Say that a card has the recording there too, as when a camera has locked it."""
        body = {"path": path, "kind": kind}
        return cast(r.File, await self._post(path_of("files", file_id, "paths"), body))

    async def put_file_attachment(self, file_id: str, name: str, data: bytes) -> r.Attachment:
        path, digest = path_of("files", file_id, "attachments", name), content_digest(data)
        sent = await self._send("PUT", path, "application/octet-stream", data, digest)
        return cast(r.Attachment, sent)

    async def list_file_attachments(self, file_id: str) -> list[r.Attachment]:
        page = await self._get(path_of("files", file_id, "attachments"))
        return cast(list[r.Attachment], page["data"])

    def download_attachment(self, file_id: str, id_or_name: str) -> AsyncIterator[bytes]:
        return self._download(path_of("files", file_id, "attachments", id_or_name))

    async def get_file_telemetry(
        self, file_id: str, start_ms: int = 0, end_ms: int | None = None
    ) -> r.Telemetry:
        """Return all the span's fixes and accelerations, however many pages they take."""
        path, whole = (
            path_of("files", file_id, "telemetry"),
            r.Telemetry(fixes=[], accelerations=[], next_cursor=None),
        )
        span, cursor = {"start_ms": start_ms, "end_ms": end_ms}, None
        while True:
            page = await self._get(path, **span, cursor=cursor)
            whole["fixes"] += page["fixes"]
            whole["accelerations"] += page["accelerations"]
            if (cursor := page["next_cursor"]) is None:
                return whole

    def download_telemetry(
        self,
        file_id: str,
        form: Literal["gpx", "csv"],
        start_ms: int = 0,
        end_ms: int | None = None,
    ) -> AsyncIterator[bytes]:
        path = path_of("files", file_id, "telemetry")
        return self._download(path, format=form, start_ms=start_ms, end_ms=end_ms)

    async def verify_file(self, file_id: str) -> r.FileVerification:
        """Have the server rehash what it stores. Raises `media_damaged` if that was altered."""
        # A large file takes longer than a request may be silent, and a repeat joins the same pass.
        reading_s = (await self.get_file(file_id))["byte_size"] / _SLOWEST_STORE_BYTES_PER_S
        backoff = Backoff(self._retry_for_s + reading_s)
        path = path_of("files", file_id, "verify")
        verified = await backoff.until_done(lambda: self.transport.call("POST", path))
        return cast(r.FileVerification, verified)

    async def delete_file(self, file_id: str) -> r.File:
        return cast(r.File, await self._post(path_of("files", file_id, "delete")))

    async def hold_file(self, file_id: str, reason: str) -> r.File:
        """Keep it from being deleted, by hand or by retention, until it is released."""
        return cast(r.File, await self._post(path_of("files", file_id, "hold"), {"reason": reason}))

    async def release_file(self, file_id: str) -> r.File:
        return cast(r.File, await self._delete(path_of("files", file_id, "hold")))

    async def get_file_index(self, file_id: str) -> dict[str, Any]:
        return cast(dict[str, Any], await self._get(path_of("files", file_id, "index")))

    def download_content(self, file_id: str) -> AsyncIterator[bytes]:
        return self._download(path_of("files", file_id, "content"))

    def download_track(self, file_id: str, track_id: int) -> AsyncIterator[bytes]:
        return self._download(path_of("files", file_id, "tracks", track_id))

    def download_clip(
        self, file_id: str, start_ms: int = 0, end_ms: int | None = None
    ) -> AsyncIterator[bytes]:
        return self._download(path_of("files", file_id, "clip"), start_ms=start_ms, end_ms=end_ms)

    def download_thumbnail(
        self, file_id: str, t_ms: int = 0, *, max_width: int | None = None
    ) -> AsyncIterator[bytes]:
        return self._download(
            path_of("files", file_id, "thumbnail"), t_ms=t_ms, max_width=max_width
        )

    def download_proxy(self, file_id: str, start_ms: int, end_ms: int) -> AsyncIterator[bytes]:
        """Yield a span of at most 10 s, converted to H.264 and AAC so that any browser plays it."""
        return self._download(path_of("files", file_id, "proxy"), start_ms=start_ms, end_ms=end_ms)

    async def create_url_token(self, file_id: str, path: str = "") -> r.UrlToken:
        """Return a token that opens, for an hour, what `path` names under the file's URL.

        `path` is such as `hls/master.m3u8` or `clip?start_ms=0&end_ms=5000`. With none, the token
        opens all of the file's media, the original included.
        """
        url = f"/api/v1{path_of('files', file_id)}/{path.lstrip('/')}"
        return cast(r.UrlToken, await self._post("/url-token", {"url": url}))

    async def create_upload_token(self, file_id: str) -> r.UploadToken:
        """Make a token with which a browser uploads this one file, for a day, without a key."""
        return cast(r.UploadToken, await self._post(path_of("files", file_id, "upload-token")))
