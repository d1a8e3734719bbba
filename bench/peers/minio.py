"""MinIO on one drive. Given a signed SHA-256 of each body, it too hashes and syncs."""

import hashlib
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from bench.harness.sender import Body, connected
from bench.harness.servers import DATA, Server, running
from services.site import Site, free_ports

BUCKET = "/bench"
_LOGIN = Credentials("bench", secrets.token_hex(16))


@asynccontextmanager
async def minio() -> AsyncIterator[Server | None]:
    """A server of its own, of the program that `make services-up` installs."""
    if (site := Site.load()) is None:
        yield None
        return
    variables = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    variables |= {"MINIO_ROOT_USER": _LOGIN.access_key, "MINIO_ROOT_PASSWORD": _LOGIN.secret_key}
    command = ("server", "--address", f"127.0.0.1:{free_ports(1)[0]}", DATA)
    async with running(site.program("minio"), *command, variables=variables) as server:
        async with connected(server) as link:
            await link.request("PUT", BUCKET, signed(server, BUCKET, hashlib.sha256().hexdigest()))
        yield server


def signed(server: Server, path: str, sha256: str) -> dict[str, str]:
    """The headers of a PUT."""
    request = AWSRequest("PUT", server.url + path, {"X-Amz-Content-SHA256": sha256})
    SigV4Auth(_LOGIN, "s3", "us-east-1").add_auth(request)
    return dict(request.headers)


def signed_puts(
    server: Server, bodies: Sequence[Body], count: int
) -> list[list[tuple[str, dict[str, str], bytes]]]:
    """For each of so many uploads, the path, headers and bytes of an object for each body."""
    hashes = [hashlib.sha256(body.data).hexdigest() for body in bodies]
    uploads = []
    for _ in range(count):
        folder = f"{BUCKET}/{secrets.token_hex(8)}"
        paths = [f"{folder}/{number}" for number in range(len(bodies))]
        placed = zip(paths, hashes, bodies, strict=True)
        uploads.append([(at, signed(server, at, sha256), body.data) for at, sha256, body in placed])
    return uploads
