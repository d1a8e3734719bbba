from dataclasses import dataclass

import aiohttp

from tests.features.redaction.support import metadata_of, redact

ZONE = {"x": 0, "y": 0, "w": 0.5, "h": 0.5}


async def key_of(api, **key):
    return api.using((await api.post("/keys", key)).ok(201)["key"])


async def copy_of(api, file_id):
    """A redacted copy's id."""
    run_id = await api.start({"copy": redact(zones=[ZONE])}, file_id)
    await api.succeeded(run_id)
    return (await metadata_of(api, run_id, "copy"))["output_file_id"]


async def share(api, file_id, **terms):
    return (await api.post("/shares", {"file_id": file_id, **terms})).ok(201)


@dataclass
class Opened:
    status: int
    headers: dict
    body: bytes


async def opened(url, **headers):
    """As a stranger opens it."""
    async with aiohttp.ClientSession() as session, session.get(url, headers=headers) as reply:
        kept = {name: value for name, value in reply.headers.items() if name != "Date"}
        return Opened(reply.status, kept, await reply.read())
