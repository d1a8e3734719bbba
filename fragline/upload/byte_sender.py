"""Sends a file's own bytes by tus, each request with its checksum."""

from collections.abc import Mapping

import aiohttp

from fragline.client.transport import path_of
from fragline.errors import PipelineApiError
from fragline.upload.feed import Feed
from fragline.upload.link import Request, Uplink, base64_sha256

_TUS = {"Tus-Resumable": "1.0.0"}


class ByteSender:
    def __init__(self, link: Uplink, file_id: str, offset: int) -> None:
        self._link = link
        self._path = path_of("tus", file_id)
        self._offset = offset

    async def send_all(self, feed: Feed) -> None:
        while data := await self._link.reporting(feed.take(self._link.pace.budget_bytes)):
            await self._send(data, {})

    async def finish(self, headers: Mapping[str, str]) -> None:
        await self._send(b"", {"Upload-Length": str(self._offset), **headers})

    async def _send(self, data: bytes, more_headers: Mapping[str, str]) -> None:
        link, request, start, is_repeat = self._link, Request(), self._offset, False

        async def attempt() -> None:
            nonlocal is_repeat
            offset, is_repeat = await self._stored_bytes(request) if is_repeat else start, True
            if not start <= offset <= start + len(data):
                message = "Another uploader is sending into this file."
                raise PipelineApiError(409, "fragment_conflict", message)
            rest = data[offset - start :]
            headers = {
                **_TUS,
                **more_headers,
                "Content-Type": "application/offset+octet-stream",
                "Upload-Offset": str(offset),
                "Upload-Checksum": f"sha256 {await base64_sha256(rest)}",
            }
            async with link.send(request, "PATCH", self._path, headers, rest) as response:
                self._offset_in(response)

        await link.reporting(link.deliver(len(data), attempt), request)
        self._offset += len(data)
        await link.report(sent_bytes=self._offset, acknowledged_bytes=self._offset)

    async def _stored_bytes(self, request: Request) -> int:
        async with self._link.send(request, "HEAD", self._path, _TUS, b"") as response:
            return self._offset_in(response)

    def _offset_in(self, response: aiohttp.ClientResponse) -> int:
        offset = response.headers.get("Upload-Offset", "")
        if not offset.isdecimal():
            raise self._link.transport.not_fragline()
        return int(offset)
