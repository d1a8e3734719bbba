"""Looking at stored bytes without Fragline's help."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import orjson
from aiobotocore.session import get_session

from store.database.rows import metadata
from store.database.schema import fragments

# In a process of its own: closing the database's file here would drop SQLite's locks on it.
_SEARCH = """
import json, pathlib, sys
needles, found = json.load(sys.stdin), set()
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    try:
        data = path.read_bytes()
    except (IsADirectoryError, FileNotFoundError):
        continue
    found |= {name for name, needle in needles.items() if bytes.fromhex(needle) in data}
print(json.dumps(sorted(found)))
"""


async def found_in(folder, needles):
    """The names of the needles that some file under the folder holds."""
    process = await asyncio.subprocess.create_subprocess_exec(
        sys.executable, "-S", "-c", _SEARCH, folder, stdin=-1, stdout=-1
    )
    out, _ = await process.communicate(orjson.dumps({k: v.hex() for k, v in needles.items()}))
    return set(orjson.loads(out))


@asynccontextmanager
async def s3_client():
    async with get_session().create_client("s3", os.environ.get("AWS_REGION")) as client:
        yield client


async def objects_under(url):
    """Every version of each."""
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    async with s3_client() as client:
        listed, found = await client.list_object_versions(Bucket=bucket, Prefix=prefix), []
        for each in listed.get("Versions", ()):
            version = {"Key": each["Key"], "VersionId": each["VersionId"]}
            found.append(await (await client.get_object(Bucket=bucket, **version))["Body"].read())
        return found


async def found_anywhere(store, settings, needles):
    """In the data folder's files, in the bucket, and in any row."""

    def dump(reader):
        return repr(
            [reader.all(tuple, table.select()) for table in metadata.sorted_tables]
        ).encode()

    found = await found_in(settings.data, needles)
    stored = [await store.database.read(dump)]
    stored += await objects_under(settings.s3_url) if settings.s3_url else []
    return found | {name for name, needle in needles.items() if any(needle in s for s in stored)}


async def row_of(store, table, **where):
    return await store.database.read(
        lambda view: view.connection.execute(table.select().filter_by(**where)).first()
    )


async def fragment_key(store, file_id, number):
    return (await row_of(store, fragments, file_id=file_id, number=number)).blob_key


async def overwrite(store, key, data):
    await store.blobs.put(key, [data])


async def flip_a_bit(store, key, at=-1):
    """Gives the bytes as they were."""
    async with store.blobs.local(key) as path:
        good = path.read_bytes()
    bad = bytearray(good)
    bad[at] ^= 1
    await overwrite(store, key, bytes(bad))
    return good


async def damage_fragment(store, file_id, number, at=-1):
    """Flips a bit in it. Gives its blob's key, and that blob as it was."""
    row = await row_of(store, fragments, file_id=file_id, number=number)
    return row.blob_key, await flip_a_bit(store, row.blob_key, row.blob_offset + at % row.byte_size)
