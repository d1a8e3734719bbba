"""A file's signed manifest, and the key that checks it."""

from api.http.replies import Json, json_reply
from api.http.request import AuthenticatedRequest, Request
from api.http.routing import Access, Routes
from fragline import resources as r
from store.files.model import get_file

routes, keyless_routes = Routes(), Routes()


@routes.on("GET", "/files/{file_id}/manifest", needs="get_manifests")
async def get_file_manifest(call: AuthenticatedRequest) -> Json[r.Manifest]:
    """Its SHA-256 and its chain, signed. A `redacted_only` key gets what a link offers."""
    file = await call.database.read(get_file, call.org_id, call.id("file"))
    return json_reply(await call.services.notary.manifest(file, call.key.is_redacted_only))


@keyless_routes.on("GET", "/manifest-key", access=Access.OPEN)
async def get_manifest_key(visit: Request) -> Json[r.ManifestKey]:
    """The public key of this installation's manifests."""
    return json_reply(visit.services.notary.public_key)
