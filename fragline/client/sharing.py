"""The client's methods for links and manifests."""

from collections.abc import AsyncIterator
from typing import cast

from fragline import resources as r
from fragline.client.routes import BaseRoutes
from fragline.client.transport import path_of


class SharingRoutes(BaseRoutes):
    async def create_share(
        self,
        file_id: str,
        *,
        expires_in_ms: int | None = None,
        recipient: str | None = None,
        allow_download: bool = False,
        allow_unredacted: bool = False,
        idempotency_key: str | None = None,
    ) -> r.Share:
        """Make a link that plays a redacted copy with no account, by default for a week."""
        body = {"file_id": file_id, "expires_in_ms": expires_in_ms, "recipient": recipient}
        allowed = {"allow_download": allow_download, "allow_unredacted": allow_unredacted}
        return cast(r.Share, await self._create("/shares", body | allowed, idempotency_key))

    async def get_share(self, share_id: str) -> r.Share:
        return cast(r.Share, await self._get(path_of("shares", share_id)))

    async def list_shares(
        self, *, file_id: str | None = None, limit: int | None = None, cursor: str | None = None
    ) -> r.Page[r.Share]:
        page = await self._get("/shares", file_id=file_id, limit=limit, cursor=cursor)
        return cast(r.Page[r.Share], page)

    def iterate_shares(self, *, file_id: str | None = None) -> AsyncIterator[r.Share]:
        return self._iterate("/shares", file_id=file_id)

    async def revoke_share(self, share_id: str) -> r.Share:
        return cast(r.Share, await self._post(path_of("shares", share_id, "revoke")))

    async def get_file_manifest(self, file_id: str) -> r.Manifest:
        """Return the file's signed manifest. `check_manifest` checks one with no server."""
        return cast(r.Manifest, await self._get(path_of("files", file_id, "manifest")))

    async def get_manifest_key(self) -> r.ManifestKey:
        return cast(r.ManifestKey, await self._get("/manifest-key"))
