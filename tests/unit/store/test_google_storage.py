"""A stand-in that differs from S3 where Google Cloud Storage's S3 interface does."""

import pytest
from aiohttp import web

from store.blobs.s3 import S3Blobs
from tests.support.service import serving

pytestmark = pytest.mark.embedded_only


async def test_files_are_deleted_without_version_ids_and_a_missing_key_is_no_error(
    no_outside_settings, tmp_path, monkeypatch
):
    def answer(heard):
        request = heard.http
        if request.method == "DELETE" and (key := request.path.removeprefix("/bucket/")) in keys:
            keys.remove(key)
            return 204
        if request.method == "DELETE":
            return web.Response(status=404, text="<Error><Code>NoSuchKey</Code></Error>")
        if request.method == "POST":
            return web.Response(status=400, text="<Error><Code>InvalidArgument</Code></Error>")
        tag = "Version" if "versions" in request.query else "Contents"
        about = "<Generation>17</Generation><LastModified>2026-03-01T14:03:00Z</LastModified>"
        wanted = [key for key in keys if key.startswith(request.query["prefix"])]
        listed = "".join(f"<{tag}><Key>{key}</Key><Size>1</Size>{about}</{tag}>" for key in wanted)
        return web.Response(text=f"<ListBucketResult>{listed}</ListBucketResult>")

    keys, blobs = ["one/a", "one/b", "two/a"], S3Blobs("s3://bucket", tmp_path, 1)
    async with serving(answer) as service:
        monkeypatch.setenv("AWS_ENDPOINT_URL", service.url.removesuffix("/model"))
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
            monkeypatch.setenv(name, "test")
        await blobs.open()
        await blobs.delete_file("one")
        await blobs.delete(["one/a"])
        await blobs.close()
    assert keys == ["two/a"]
