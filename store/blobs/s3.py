"""Blobs in S3, by the few requests that every compatible store has: put, get, delete and list."""

import asyncio
import base64
import hashlib
import io
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import aiohttp
from aiobotocore.config import AioConfig
from aiobotocore.session import get_session
from botocore import exceptions as boto
from botocore.handlers import add_expect_header

from store.blobs.base import Blobs, BlobSource, Extent, ListedBlob, file_id_of, is_pack
from store.blobs.cache import BlobCache, Place
from store.errors import (
    BlobMissingError,
    SetupError,
    StorageFullError,
    StoreUnavailableError,
    one_line,
)
from store.loops import run_all

log = logging.getLogger(__name__)

T = TypeVar("T")
_Object = dict[str, str]  # its bucket and key, and perhaps its version

MAX_REQUESTS = 32  # at once, of one process

_MOST_PREFETCHES = MAX_REQUESTS // 2
_DELETES_AT_ONCE = 16
_DELETES_PER_REQUEST = 1000
_TRIES = 3
_CHUNK_BYTES = 1 << 20
_READ_AHEAD_BYTES = 512 << 10
_READ_AHEADS_KEPT = 32
_MISSING = ("NoSuchKey", "InvalidRange")
_WITHOUT_VERSIONS = ("AccessDenied", "NotImplemented", "MethodNotAllowed", "InvalidArgument")
_FULL = ("XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded")
_FAILURES = (boto.BotoCoreError, boto.ClientError, aiohttp.ClientError, OSError)
_SETTING_AT_FAULT = {
    "NoSuchBucket": "FRAGLINE_S3_URL",
    "InvalidBucketName": "FRAGLINE_S3_URL",
    "ParamValidationError": "FRAGLINE_S3_URL",
    "AccessDenied": "FRAGLINE_S3_URL, and what AWS_ACCESS_KEY_ID may do there",
    "InvalidAccessKeyId": "AWS_ACCESS_KEY_ID",
    "SignatureDoesNotMatch": "AWS_SECRET_ACCESS_KEY",
    "NoCredentialsError": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "PartialCredentialsError": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "ExpiredToken": "AWS_SESSION_TOKEN",
    "InvalidToken": "AWS_SESSION_TOKEN",
    "InvalidTokenId": "AWS_SESSION_TOKEN",
    "ProfileNotFound": "AWS_PROFILE",
    "SSLError": "AWS_ENDPOINT_URL and AWS_CA_BUNDLE",
}


class S3Blobs(Blobs):
    def __init__(self, url: str, cache_folder: Path, cache_bytes: int) -> None:
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        self._cache = BlobCache(cache_folder, cache_bytes, self._download)
        self._read_ahead: list[tuple[str, int, bytes]] = []  # key, offset and data, newest first
        self._room = asyncio.Semaphore(MAX_REQUESTS)
        self._closing = AsyncExitStack()
        self._prefetches: set[asyncio.Task[None]] = set()
        self._client: Any = None
        self._has_warned_of_versions = False

    async def open(self) -> None:
        self._closing.push_async_callback(self._cache.close)
        try:
            await self._cache.open()
        except OSError as error:
            message = f"Cannot create {error.filename}: {error.strerror}. Check FRAGLINE_DATA."
            raise SetupError(message) from error
        try:
            self._client = await self._closing.enter_async_context(_new_client())
            await self._list(self._prefix, MaxKeys=1)
        except (*_FAILURES, ValueError) as error:
            setting = _SETTING_AT_FAULT.get(_code(error), "AWS_ENDPOINT_URL and AWS_REGION")
            raise SetupError(f"Cannot use S3: {_cause(error)}. Check {setting}.") from error

    async def close(self) -> None:
        for task in self._prefetches:
            task.cancel()
        await asyncio.gather(*self._prefetches, return_exceptions=True)
        await self._closing.aclose()

    async def check(self) -> None:
        await self._request(lambda: self._list(self._prefix, MaxKeys=1))

    async def put(self, key: str, source: BlobSource) -> None:
        async def send() -> None:
            body, md5 = await asyncio.to_thread(_with_md5, source)
            await self._client.put_object(**self._object(key), Body=body, ContentMD5=md5)

        await self._request(send)
        self.forget([key])

    async def read(self, key: str, offset: int, size: int) -> bytes:
        # A small read takes more, as the samples after a `moof` are asked for next, in pieces.

        async def whole(body: Any) -> bytes:
            return bytes(await body.read())

        for held_key, start, data in self._read_ahead:
            if held_key == key and start <= offset and offset + size <= start + len(data):
                return data[offset - start : offset - start + size]
        last = offset + max(size, _READ_AHEAD_BYTES) - 1
        data = await self._get(key, whole, Range=f"bytes={offset}-{last}") if size else b""
        if len(data) < size:
            raise BlobMissingError(f"The stored blob {key} is missing or cut short.")
        if size < _READ_AHEAD_BYTES:
            self._read_ahead = [(key, offset, data), *self._read_ahead][:_READ_AHEADS_KEPT]
        return data[:size]

    def local(self, key: str, span: range | None = None) -> AbstractAsyncContextManager[Path]:
        # A pack, which a restore brings here, is too large to fetch for one of its fragments.
        return self._cache.lend(key, span if is_pack(key) else None)

    def prefetch(self, extents: Sequence[Extent]) -> None:
        async def fetch(extent: Extent) -> None:
            with suppress(StoreUnavailableError, BlobMissingError):  # its reader will be told
                async with self.local(extent.blob_key, range(extent.offset, extent.end)):
                    pass

        for extent in extents[: max(0, _MOST_PREFETCHES - len(self._prefetches))]:
            self._prefetches.add(task := asyncio.create_task(fetch(extent)))
            task.add_done_callback(self._prefetches.discard)

    async def delete(self, keys: Sequence[str]) -> None:
        self.forget(keys)
        await self._delete_objects([self._object(key) for key in keys])

    async def delete_file(self, file_id: str) -> None:
        self.forget({key for key in self.copied_keys() if file_id_of(key) == file_id})
        try:
            if await self._delete_versions(f"{self._prefix}{file_id}/"):
                return
            cause = "The store lists versions without their ids."
        except StoreUnavailableError as error:
            if _code(error.__cause__) not in _WITHOUT_VERSIONS:
                raise
            cause = str(error)
        if not self._has_warned_of_versions:
            self._has_warned_of_versions = True
            log.warning("If the bucket has versioning, deleted footage stays in it. %s", cause)
        async for page in self._pages(f"{file_id}/"):
            await self.delete([blob.key for blob in page])

    def copied_keys(self) -> set[str]:
        return self._cache.copied_keys() | {key for key, _, _ in self._read_ahead}

    def forget(self, keys: Collection[str]) -> None:
        self._cache.forget(keys)
        self._read_ahead = [each for each in self._read_ahead if each[0] not in keys]

    async def by_file(self) -> AsyncIterator[tuple[str, list[ListedBlob]]]:
        file_id, blobs = "", list[ListedBlob]()
        async for page in self._pages(""):
            for blob in page:
                if (owner := blob.key.rpartition("/")[0]) != file_id:
                    if file_id:
                        yield file_id, blobs
                    file_id, blobs = owner, []
                blobs.append(blob)
        if file_id:
            yield file_id, blobs

    def _object(self, key: str) -> _Object:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    async def _delete_versions(self, prefix: str) -> bool:
        # Where a bucket has versioning, a plain delete only hides an object. Returns False if
        # versions are listed without ids, as Google Cloud Storage does.
        listing = partial(self._client.list_object_versions, Bucket=self._bucket, Prefix=prefix)
        while True:
            page = await self._request(listing)
            found = [*page.get("Versions", ()), *page.get("DeleteMarkers", ())]
            if not all("VersionId" in each for each in found):
                return False
            await self._delete_objects(
                [
                    {"Bucket": self._bucket, "Key": each["Key"], "VersionId": each["VersionId"]}
                    for each in found
                ]
            )
            if not (found and page.get("IsTruncated")):
                return True

    async def _delete_objects(self, objects: Sequence[_Object]) -> None:
        async def delete_some() -> None:
            for each in remaining:
                try:
                    await self._request(partial(self._client.delete_object, **each))
                except StoreUnavailableError as error:
                    if _code(error.__cause__) != "NoSuchKey":  # Google's answer to a second delete
                        raise

        for first in range(0, len(objects), _DELETES_PER_REQUEST):
            left = await self._left_by_bulk_delete(objects[first : first + _DELETES_PER_REQUEST])
            remaining = iter(left)
            await run_all(delete_some() for _ in range(min(len(left), _DELETES_AT_ONCE)))

    async def _left_by_bulk_delete(self, objects: Sequence[_Object]) -> Sequence[_Object]:
        """Delete in one request. Some stores have no such request, or want another checksum."""
        if len(objects) == 1:
            return objects
        named = [{name: each[name] for name in each if name != "Bucket"} for each in objects]
        asked = {"Bucket": self._bucket, "Delete": {"Objects": named, "Quiet": True}}
        try:
            answer = await self._request(partial(self._client.delete_objects, **asked))
        except StoreUnavailableError as error:
            if not isinstance(error.__cause__, boto.ClientError):
                raise
            return objects
        refused = {each["Key"] for each in answer.get("Errors", ())}
        return [each for each in objects if each["Key"] in refused]

    async def _list(self, prefix: str, **options: object) -> Any:
        return await self._client.list_objects_v2(Bucket=self._bucket, Prefix=prefix, **options)

    async def _pages(self, prefix: str) -> AsyncIterator[list[ListedBlob]]:
        position: dict[str, str] = {}
        while True:
            page = await self._request(partial(self._list, self._prefix + prefix, **position))
            yield [
                ListedBlob(
                    each["Key"].removeprefix(self._prefix),
                    int(each["LastModified"].timestamp() * 1000),
                    each["Size"],
                )
                for each in page.get("Contents", ())
            ]
            if not page.get("IsTruncated"):
                return
            position = {"ContinuationToken": page["NextContinuationToken"]}

    async def _download(self, place: Place, path: Path) -> int:
        key, span = place

        async def save(body: Any) -> int:
            end = start = span.start if span else 0
            await asyncio.to_thread(_write_copy, path, None, b"")
            while chunk := await body.read(_CHUNK_BYTES):
                end += await asyncio.to_thread(_write_copy, path, end, chunk)
            return end - start

        part = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        return await self._get(key, save, **part)

    async def _get(self, key: str, take: Callable[[Any], Awaitable[T]], **options: str) -> T:
        # botocore repeats a request that fails, but not one whose body then breaks off.

        async def get() -> T:
            tries_left = _TRIES
            while True:
                try:
                    body = (await self._client.get_object(**self._object(key), **options))["Body"]
                except boto.ClientError as error:
                    if _code(error) in _MISSING:
                        raise BlobMissingError(f"The stored blob {key} is missing.") from None
                    raise
                try:
                    async with body:
                        return await take(body)
                except _FAILURES:
                    if not (tries_left := tries_left - 1):
                        raise

        return await self._request(get)

    async def _request(self, send: Callable[[], Awaitable[T]]) -> T:
        async with self._room:
            try:
                return await send()
            except _FAILURES as error:
                kind = StorageFullError if _code(error) in _FULL else StoreUnavailableError
                raise kind(f"S3 failed: {_cause(error)}.") from error


def _new_client() -> AbstractAsyncContextManager[Any]:
    session = get_session()
    session.unregister("before-call.s3", add_expect_header)  # a round trip before every body
    session.register("before-call.s3.DeleteObjects", _add_md5)
    config = AioConfig(
        signature_version="s3v4",
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=MAX_REQUESTS,
        retries={"mode": "standard", "total_max_attempts": _TRIES},
        # Content-MD5 guards a body instead. Every store knows it, and it is made off the loop.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3={"payload_signing_enabled": False},
    )
    # botocore alone among AWS's tools reads only AWS_DEFAULT_REGION.
    region = os.environ.get("AWS_REGION") or None
    client: AbstractAsyncContextManager[Any] = session.create_client("s3", region, config=config)
    return client


def _add_md5(params: dict[str, Any], **_: object) -> None:
    params["headers"]["Content-MD5"] = _with_md5([params["body"]])[1]


def _write_copy(path: Path, offset: int | None, data: bytes) -> int:
    """Write at an offset, or with none, begin the file."""
    try:
        if offset is None:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("wb" if offset is None else "r+b") as file:
            file.seek(offset or 0)
            return file.write(data)
    except OSError as error:
        raise StoreUnavailableError(
            f"The cache in {path.parent} failed: {error.strerror}."
        ) from error


def _with_md5(source: BlobSource) -> tuple[IO[bytes], str]:
    body = io.BytesIO(b"".join(source)) if isinstance(source, list) else source
    md5 = hashlib.md5(usedforsecurity=False)
    body.seek(0)
    while chunk := body.read(_CHUNK_BYTES):
        md5.update(chunk)
    body.seek(0)
    return body, base64.b64encode(md5.digest()).decode()


def _code(error: BaseException | None) -> str:
    if isinstance(error, boto.ClientError):
        return str(error.response["Error"].get("Code"))
    return type(error).__name__


def _cause(error: Exception) -> str:
    if isinstance(error, boto.ClientError):
        return f"{one_line(error.response['Error'].get('Message', ''))} ({_code(error)})"
    return one_line(error)
