"""Sends a file's own bytes by tus, each request with its checksum."""

from collections.abc import Mapping

import aiohttp

from fragline.client.transport import path_of
from fragline.errors import PipelineApiError
from fragline.upload.feed import Feed
from fragline.upload.link import Request, Uplink, base64_sha256
from fragline.upload.local_file import OverwrittenError
from fragline.upload.recording import Index

_TUS = {"Tus-Resumable": "1.0.0"}
_LARGEST_BODY_BYTES = 8 << 20  # the server keeps no more in memory
# An index cannot be resumed. If a long one will not get through, the file goes without it.
_LONG_INDEX_BYTES, _LONG_INDEX_ATTEMPTS = 1 << 20, 3


class ByteSender:
    def __init__(self, link: Uplink, file_id: str, offset: int) -> None:
        self._link = link
        self._file_id = file_id
        self._path = path_of("tus", file_id)
        self._offset = offset  # how much the server has
        self._index: Index | None = None

    async def send_index(self, index: Index) -> None:
        """Send an index ahead. The server puts it in its place when the bytes before have come."""
        link, request, attempt_count = self._link, Request(), 0
        path = path_of("files", self._file_id, "moov")
        headers = {
            "Content-Digest": f"sha-256=:{await base64_sha256(index.data)}:",
            "Content-Type": "application/octet-stream",
            "Upload-Offset": str(index.offset),
        }

        async def attempt() -> None:
            nonlocal attempt_count
            attempt_count += len(index.data) > _LONG_INDEX_BYTES
            if self._offset or attempt_count > 1:
                async with link.send(request, "HEAD", self._path, _TUS, b"") as response:
                    if "Upload-Index-Offset" in response.headers:
                        return
            if attempt_count <= _LONG_INDEX_ATTEMPTS:
                async with link.send(request, "PUT", path, headers, index.data):
                    pass

        if self._offset < index.offset:
            self._index = index
            try:
                await link.reporting(link.deliver(len(index.data), attempt))
            except PipelineApiError as error:
                if error.status not in (404, 413):  # an older server, or a proxy's limit
                    raise

    async def send_all(self, feed: Feed) -> None:
        link, start = self._link, self._offset
        while data := await link.reporting(
            feed.take(min(link.pace.budget_bytes, _LARGEST_BODY_BYTES), takes_tail=True)
        ):
            end = start + len(data)
            self._check_index(start, data)
            while self._offset < end:
                is_before = self._index and self._offset < self._index.offset
                until = min(end, self._index.offset) if self._index and is_before else end
                await self._send(data[self._offset - start : until - start], {})
            start = end

    async def finish(self, headers: Mapping[str, str]) -> None:
        await self._send(b"", {"Upload-Length": str(self._offset), **headers})

    def _check_index(self, start: int, data: bytes) -> None:
        if self._index is None:
            return
        offset, index, _ = self._index
        first, end = max(start, offset), min(start + len(data), offset + len(index))
        seen = data[first - start : end - start]
        if first < end and seen != index[first - offset : end - offset]:
            raise OverwrittenError("The recording was written over while it was being read.")

    async def _send(self, data: bytes, more_headers: Mapping[str, str]) -> None:
        link, request, start, is_repeat = self._link, Request(), self._offset, False
        end, index = start + len(data), self._index
        past_index = end + len(index.data) if index and index.offset == end else end

        async def attempt() -> aiohttp.ClientResponse:
            nonlocal is_repeat
            offset, is_repeat = await self._stored_bytes(request) if is_repeat else start, True
            if not (start <= offset <= end or offset == past_index):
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
                return response

        response = await link.reporting(link.deliver(len(data), attempt), request)
        self._offset = past_index if self._number_in(response) == past_index else end
        await link.report(
            sent_bytes=self._offset,
            acknowledged_bytes=self._offset,
            watermark_ms=self._number_in(response, "Upload-Watermark-Ms"),
            fragment_count=self._number_in(response, "Upload-Fragment-Count"),
        )

    async def _stored_bytes(self, request: Request) -> int:
        async with self._link.send(request, "HEAD", self._path, _TUS, b"") as response:
            return self._number_in(response)

    def _number_in(self, response: aiohttp.ClientResponse, name: str = "Upload-Offset") -> int:
        text = response.headers.get(name, "" if name == "Upload-Offset" else "0")
        if not text.isdecimal():
            raise self._link.transport.not_fragline()
        return int(text)
