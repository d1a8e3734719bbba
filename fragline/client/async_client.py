"""The client for coroutines: every route of the API, and the uploader that is built on them."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from fragline import resources as r
from fragline.cards.zones import zone_of
from fragline.client.api import ApiRoutes
from fragline.client.transport import GIVE_UP_AFTER_S
from fragline.upload.card import machine_zone, name_at, sidecars_beside
from fragline.upload.growing import EndJudge
from fragline.upload.link import Listener, Uplink, UploadProgress
from fragline.upload.recording import MediaSource
from fragline.upload.transfer import MAX_IN_FLIGHT, Facts, Uploader, UploadResult


class AsyncClient(ApiRoutes):
    """`token` and `host` default to `FRAGLINE_TOKEN` and `FRAGLINE_HOST`.

    A request that is safe to repeat is tried again for up to `retry_for_s` when the link fails or
    the server asks it to wait.
    """

    async def upload_fragmented(
        self,
        source: MediaSource,
        *,
        filename: str | None = None,
        file_id: str | None = None,
        on_created: Listener[r.File] | None = None,
        on_progress: Listener[UploadProgress] | None = None,
        realtime: bool = False,
        limit_bytes_per_s: int | None = None,
        give_up_after_s: float = GIVE_UP_AFTER_S,
        stream: str | None = None,
        labels: Mapping[str, str] | None = None,
        recorded_at: datetime | str | None = None,
        original: bool = False,
        follow: bool = False,
        follow_idle_s: float | None = None,
        max_in_flight: int = MAX_IN_FLIGHT,
        camera: str | None = None,
        timezone: str | None = None,
        sidecars: Sequence[str | os.PathLike[str]] | None = None,
    ) -> UploadResult:
        """Send a recording, and return once it is sealed. `file_id` resumes an upload.

        `on_created` is called before any media is sent, also on resuming: start runs there.
        `original` changes nothing, as the source's own bytes are always what is stored.
        `timezone` is the camera's, and by default this machine's. `sidecars` are by default
        those beside a path.
        """
        link = Uplink(self.transport, on_progress, limit_bytes_per_s, give_up_after_s)
        judge = EndJudge(follow_idle_s) if follow else None
        in_flight = min(max(max_in_flight, 1), 64)
        uploader = Uploader(self, link, source, on_created, "best", realtime, judge, in_flight)
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        if sidecars is None:
            sidecars = await asyncio.to_thread(sidecars_beside, path) if path else ()
        uploader.sidecars = [Path(each) for each in sidecars]
        if file_id:
            return await uploader.until_converted(await uploader.resume(file_id))
        zone_of(timezone := timezone or machine_zone())
        kind = name_at(path).kind if path and not filename else None  # its folder may say
        facts = Facts(stream, labels, recorded_at, camera, timezone, kind=kind)
        return await uploader.until_converted(await uploader.upload_new(filename, facts))
