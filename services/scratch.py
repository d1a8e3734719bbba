"""A database, topics and a media prefix that one test or benchmark has to itself."""

import asyncio
import secrets
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import asyncpg
from aiokafka.errors import KafkaError

from services.daemons import kafka_admin
from services.site import BUCKET, Site


@asynccontextmanager
async def scratch_installation(
    site: Site, template: str | None = None
) -> AsyncIterator[dict[str, str]]:
    """Gives its variables."""
    async with scratch_database(site, template) as name:
        try:
            yield site.variables | {
                "FRAGLINE_DATABASE_URL": site.database_url(name),
                "FRAGLINE_KAFKA_PREFIX": f"{name}.",
                "FRAGLINE_S3_URL": f"s3://{BUCKET}/{name}",
            }
        finally:
            await delete_topics(site, f"{name}.")
            shutil.rmtree(site.path(f"minio/data/{BUCKET}/{name}"), ignore_errors=True)


@asynccontextmanager
async def scratch_database(site: Site, template: str | None = None) -> AsyncIterator[str]:
    """Gives its name. It is empty, or a copy of the template."""
    name = f"scratch_{secrets.token_hex(6)}"
    await _execute(site, f"CREATE DATABASE {name} TEMPLATE {template or 'DEFAULT'}")
    try:
        yield name
    finally:
        await _execute(site, f"DROP DATABASE {name} WITH (FORCE)")


async def delete_topics(site: Site, prefix: str) -> list[str]:
    """A broker that was frozen leaves its cluster for a moment, so this waits for it."""
    async with asyncio.timeout(60):
        while True:
            with suppress(KafkaError):
                async with kafka_admin(site) as admin:
                    topics = [each for each in await admin.list_topics() if each.startswith(prefix)]
                    await admin.delete_topics(topics)
                return topics
            await asyncio.sleep(0.2)


async def _execute(site: Site, statement: str) -> None:
    connection = await asyncpg.connect(site.database_url())
    try:
        await connection.execute(statement)
    finally:
        await connection.close()
