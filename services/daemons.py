"""The three services."""

import os
import pwd
import shutil
import signal
import uuid
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import asyncpg
from aiobotocore.config import AioConfig
from aiobotocore.session import get_session
from aiokafka.admin import AIOKafkaAdminClient

from services.daemon import Daemon
from services.install import run
from services.site import BUCKET, USER, Site


class Postgres(Daemon):
    name = "postgres"
    stop_signal = signal.SIGINT  # SIGTERM would wait for clients to leave

    def process_options(self) -> dict[str, Any]:
        if os.geteuid():
            return {}
        nobody = pwd.getpwnam("nobody")  # it refuses to run as root
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def prepare(self) -> None:
        password_file, options = self.site.path("postgres.password"), self.process_options()
        password_file.touch(0o600)
        password_file.write_text(self.site.password)
        for path in (self.folder, password_file) if options else ():
            shutil.chown(path, options["user"], options["group"])
        run(
            *(self.site.program("initdb"), "-D", self.folder, "-E", "UTF8", "--locale=C"),
            *("-U", USER, "--auth=scram-sha-256", f"--pwfile={password_file}"),
            # Tests connect thousands of times, and the password is random.
            *("-c", "scram_iterations=1"),
            cwd=self.folder,
            **options,
        )

    async def stop(self, as_crash: bool = False) -> None:
        await super().stop(as_crash)
        # Until a killed one has been reaped, the next would take it for a rival.
        (self.folder / "postmaster.pid").unlink(missing_ok=True)

    def command(self) -> list[object]:
        listening = ("-h", "127.0.0.1", "-p", self.site.ports["postgres"], "-k", "")
        # Dropping a test's database syncs hundreds of files, which only a power cut would miss.
        # Benchmarks must pay for syncs, and CI runs none.
        syncing = ["-F"] if os.environ.get("CI") == "true" else []
        return [self.site.program("postgres"), "-D", self.folder, *listening, *syncing, "-N", 300]

    async def greet(self) -> None:
        await (await asyncpg.connect(self.site.database_url(), timeout=5)).close()


class Minio(Daemon):
    name = "minio"

    def process_options(self) -> dict[str, Any]:
        quiet = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        login = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": self.site.password}
        return {"env": {"HOME": str(self.folder), "PATH": os.defpath, **quiet, **login}}

    def prepare(self) -> None:
        (self.folder / "data").mkdir()

    def command(self) -> list[object]:
        address = self.site.address("minio")
        return [self.site.program("minio"), "server", "--address", address, "data"]

    async def greet(self) -> None:
        async with s3_client(self.site) as client:
            with suppress(client.exceptions.BucketAlreadyOwnedByYou):
                await client.create_bucket(Bucket=BUCKET)


class Kafka(Daemon):
    """One KRaft node, with listeners for plain text, SASL over TLS, and client certificates."""

    name = "kafka"

    def prepare(self) -> None:
        lines = (f"{name}={value}\n" for name, value in self._properties().items())
        (self.folder / "server.properties").write_text("".join(lines))
        cluster_id = urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        run(
            *(*self._java(), "kafka.tools.StorageTool", "format", "--standalone"),
            *("-t", cluster_id, "-c", "server.properties"),
            *("--add-scram", f"SCRAM-SHA-512=[name={USER},password={self.site.password}]"),
            cwd=self.folder,
        )

    def command(self) -> list[object]:
        return [*self._java(), "kafka.Kafka", "server.properties"]

    async def greet(self) -> None:
        async with kafka_admin(self.site) as admin:
            if not (await admin.describe_cluster())["brokers"]:
                raise ConnectionError("The broker has not joined yet.")

    def _java(self) -> tuple[object, ...]:
        # The quick compiler alone: a short-lived broker on few cores never repays the other.
        tuning = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
        logging = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        return ("java", *tuning, logging, "-cp", self.site.path("jars/*"))

    def _properties(self) -> dict[str, object]:
        site, security = self.site, "org.apache.kafka.common.security"
        protocols = {"kafka": "PLAINTEXT", "kafka_sasl": "SASL_SSL", "kafka_mtls": "SSL"}
        protocols["kafka_controller"] = "PLAINTEXT"
        listeners = ",".join(f"{name.upper()}://{site.address(name)}" for name in protocols)
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": "data",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(
                f"{name.upper()}:{protocol}" for name, protocol in protocols.items()
            ),
            "inter.broker.listener.name": "KAFKA",
            "controller.listener.names": "KAFKA_CONTROLLER",
            "controller.quorum.bootstrap.servers": site.address("kafka_controller"),
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "auto.create.topics.enable": "false",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": site.path("tls/both.pem"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": site.path("tls/ca.pem"),
            "listener.name.kafka_mtls.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.kafka_sasl.plain.sasl.jaas.config": (
                f'{security}.plain.PlainLoginModule required user_{USER}="{site.password}";'
            ),
            "listener.name.kafka_sasl.scram-sha-512.sasl.jaas.config": (
                f"{security}.scram.ScramLoginModule required;"
            ),
        }


def daemons_of(site: Site) -> dict[str, Daemon]:
    return {each.name: each for each in (Kafka(site), Postgres(site), Minio(site))}


@asynccontextmanager
async def kafka_admin(site: Site) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(bootstrap_servers=site.address("kafka"))
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


def s3_client(site: Site) -> AbstractAsyncContextManager[Any]:
    client: AbstractAsyncContextManager[Any] = get_session().create_client(
        "s3",
        endpoint_url=f"http://{site.address('minio')}",
        region_name="us-east-1",
        aws_access_key_id=USER,
        aws_secret_access_key=site.password,
        config=AioConfig(retries={"total_max_attempts": 1}),
    )
    return client
