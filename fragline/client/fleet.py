"""The client's methods for streams, clips and findings."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal, cast
from urllib.parse import urlencode

from fragline import resources as r
from fragline.client.routes import BaseRoutes, text_of
from fragline.client.transport import path_of

Time = datetime | str
_FindingFilter = Time | float | Sequence[str] | None


def _as_query(filters: Mapping[str, _FindingFilter]) -> dict[str, Any]:
    return {name.removesuffix("_"): value for name, value in filters.items()}


class FleetRoutes(BaseRoutes):
    """A `datetime` with no zone is in this machine's."""

    async def list_streams(
        self,
        *,
        silent_for_ms: int | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> r.Page[r.Stream]:
        page = await self._get("/streams", silent_for_ms=silent_for_ms, limit=limit, cursor=cursor)
        return cast(r.Page[r.Stream], page)

    def iterate_streams(self, *, silent_for_ms: int | None = None) -> AsyncIterator[r.Stream]:
        return self._iterate("/streams", silent_for_ms=silent_for_ms)

    async def get_stream_health(self, stream: str) -> r.Stream:
        return cast(r.Stream, await self._get(path_of("streams", stream)))

    async def get_stream_coverage(
        self, stream: str, from_: Time, to: Time, *, with_files: bool = False
    ) -> r.Coverage:
        query = {"from": from_, "to": to, "with_files": with_files}
        return cast(r.Coverage, await self._get(path_of("streams", stream, "coverage"), **query))

    async def create_stream_playback_url(
        self, stream: str, from_: Time, to: Time, *, camera: str | None = None
    ) -> str:
        """Return a URL that plays a camera's span as HLS for an hour, with no key."""
        query = {
            "from": text_of(from_),
            "to": text_of(to),
            **({"camera": camera} if camera else {}),
        }
        path = path_of("streams", stream, "hls")
        url = f"{self.transport.host}/api/v1{path}/master.m3u8?{urlencode(query)}"
        return f"{url}&media_token={(await self._post('/url-token', {'url': url}))['token']}"

    async def create_clip(
        self,
        stream: str,
        from_: Time,
        to: Time,
        *,
        cameras: Sequence[str] | None = None,
        pipeline_id: str | None = None,
        hold: str | None = None,
        wait_ms: int | None = None,
        idempotency_key: str | None = None,
    ) -> r.Clip:
        """Ask for a clip. `hold` is the reason for which its files are held."""
        span = {"stream": stream, "from": text_of(from_), "to": text_of(to), "cameras": cameras}
        options = {"pipeline_id": pipeline_id, "hold": hold, "wait_ms": wait_ms}
        return cast(r.Clip, await self._create("/clips", span | options, idempotency_key))

    async def get_clip(self, clip_id: str) -> r.Clip:
        return cast(r.Clip, await self._get(path_of("clips", clip_id)))

    async def list_clips(
        self, /, *, limit: int | None = None, cursor: str | None = None, **filters: str | None
    ) -> r.Page[r.Clip]:
        """List clips, by `stream` and `status`."""
        return cast(
            r.Page[r.Clip], await self._get("/clips", limit=limit, cursor=cursor, **filters)
        )

    def iterate_clips(self, /, **filters: str | None) -> AsyncIterator[r.Clip]:
        return self._iterate("/clips", **filters)

    async def cancel_clip(self, clip_id: str) -> r.Clip:
        return cast(r.Clip, await self._post(path_of("clips", clip_id, "cancel")))

    def watch_clip(self, clip_id: str) -> AsyncIterator[r.Clip]:
        """Yield the clip as it is, and again whenever it changes, until it has ended."""
        return self._watch(partial(self.get_clip, clip_id), lambda clip: bool(clip["completed_at"]))

    async def wait_for_clip(self, clip_id: str) -> r.Clip:
        return [each async for each in self.watch_clip(clip_id)][-1]

    async def list_findings(
        self, /, *, limit: int | None = None, cursor: str | None = None, **filters: _FindingFilter
    ) -> r.Page[r.Finding]:
        """Search annotations across files, the latest recorded first.

        The filters are `kind` (one or several), `label`, `stream` (a pattern), `camera`, `from_`,
        `to`, `min_confidence`, `text`, `pipeline_id` and `version`.
        """
        page = await self._get("/findings", limit=limit, cursor=cursor, **_as_query(filters))
        return cast(r.Page[r.Finding], page)

    def iterate_findings(self, /, **filters: _FindingFilter) -> AsyncIterator[r.Finding]:
        return self._iterate("/findings", **_as_query(filters))

    def download_findings(
        self, form: Literal["csv", "jsonl"], /, **filters: _FindingFilter
    ) -> AsyncIterator[bytes]:
        return self._download("/findings", format=form, **_as_query(filters))
