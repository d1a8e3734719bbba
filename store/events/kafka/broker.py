"""Reaching the brokers, and seeing to it that the topics exist."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from store.errors import StoreUnavailableError, one_line
from store.events.base import TOPICS

REQUEST_LIMIT_S = 10

_GREETING_LIMIT_MS = 5000
_STOP_LIMIT_S = 2
_TOPIC_POLL_S = 0.02
_USUAL_REPLICATION = 3
_stopping: set[asyncio.Future[Any]] = set()


class KafkaRefusedError(StoreUnavailableError):
    """A broker answered, and the settings are at fault."""


@dataclass(frozen=True)
class KafkaOptions:
    servers: str
    prefix: str
    partition_count: int
    replication: int | None
    tls: ssl.SSLContext | None
    sasl_mechanism: str
    username: str | None
    password: str | None = field(repr=False)

    @property
    def protocol(self) -> str:
        if self.username:
            return "SASL_SSL" if self.tls else "SASL_PLAINTEXT"
        return "SSL" if self.tls else "PLAINTEXT"

    @property
    def of_connection(self) -> dict[str, Any]:
        return {
            "client_id": "fragline",
            "security_protocol": self.protocol,
            "ssl_context": self.tls,
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }

    @property
    def of_client(self) -> dict[str, Any]:
        # Metadata is renewed often, as that is how a topic that was made again is noticed.
        return {"bootstrap_servers": self.servers, "metadata_max_age_ms": 5000} | self.of_connection


@contextmanager
def as_unavailable() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise StoreUnavailableError(f"Kafka failed: {one_line(error)}.") from error


@asynccontextmanager
async def started(client: Any) -> AsyncIterator[Any]:
    """Start a producer or a consumer, and stop it at the end."""
    try:
        await client.start()
        yield client
    finally:
        await _briefly(client.stop())


async def _briefly(stop: Awaitable[None]) -> None:
    # Without a broker, stopping takes until requests time out. It then goes on by itself.
    task = asyncio.gather(stop, return_exceptions=True)
    _stopping.add(task)
    task.add_done_callback(_stopping.discard)
    await asyncio.wait([task], timeout=_STOP_LIMIT_S)


async def ensure_topics(options: KafkaOptions) -> None:
    missing, broker_count = await missing_topics(options)
    if not missing:
        return
    replication = options.replication or min(_USUAL_REPLICATION, broker_count)
    topics = [NewTopic(name, options.partition_count, replication) for name in missing]
    with as_unavailable():
        limit = {"request_timeout_ms": REQUEST_LIMIT_S * 1000}
        admin = AIOKafkaAdminClient(**options.of_client, **limit)
        try:
            await admin.start()
            answer = await admin.create_topics(topics)
        finally:
            await admin.close()
    for name, code, *reason in answer.topic_errors:
        kind = errors.for_code(code)
        if kind in (errors.NoError, errors.TopicAlreadyExistsError):
            continue
        message = f"Kafka cannot create the topic {name}: {one_line(*reason or [kind()])}."
        if kind is errors.InvalidReplicationFactorError:
            raise KafkaRefusedError(f"{message} Check FRAGLINE_KAFKA_REPLICATION.")
        if kind.retriable:
            raise StoreUnavailableError(message)
        raise KafkaRefusedError(f"{message} Create it, or check FRAGLINE_KAFKA_PREFIX.")
    await _until_brokers_know_topics(options)


async def _until_brokers_know_topics(options: KafkaOptions) -> None:
    # The controller answers that a topic is made before the brokers have heard of it.
    try:
        async with asyncio.timeout(REQUEST_LIMIT_S):
            while (await missing_topics(options))[0]:  # noqa: ASYNC110
                await asyncio.sleep(_TOPIC_POLL_S)
    except TimeoutError:
        raise StoreUnavailableError("Kafka made the topics, and does not show them yet.") from None


async def missing_topics(options: KafkaOptions) -> tuple[list[str], int]:
    """Return the topics that do not exist yet, and how many brokers there are."""
    names = [options.prefix + topic for topic in TOPICS]
    answer = await _ask_any(options, MetadataRequest(names, allow_auto_topic_creation=False))
    states = {name: errors.for_code(code) for code, name, *_ in answer.topics}
    if errors.TopicAuthorizationFailedError in states.values():
        raise KafkaRefusedError(
            f"Kafka denies access to {', '.join(names)}. "
            "Check FRAGLINE_KAFKA_PREFIX, and what FRAGLINE_KAFKA_USERNAME may do."
        )
    if not answer.brokers:
        raise StoreUnavailableError("Kafka has no broker that is ready.")
    missing = [name for name in names if states[name] is errors.UnknownTopicOrPartitionError]
    return missing, len(answer.brokers)


async def _ask_any(options: KafkaOptions, request: Any) -> Any:
    # All at once, so that a dead broker costs no time.
    hosts = collect_hosts(options.servers)
    tries = [asyncio.create_task(_ask(options, host, port, request)) for host, port, _ in hosts]
    failures = []
    try:
        for answer in asyncio.as_completed(tries):
            try:
                return await answer
            except StoreUnavailableError as failure:
                failures.append(failure)
        raise max(failures, key=lambda failure: isinstance(failure, KafkaRefusedError))
    finally:
        for each in tries:
            each.cancel()
        await asyncio.gather(*tries, return_exceptions=True)


async def _ask(options: KafkaOptions, host: str, port: int, request: Any) -> Any:
    # On a bare connection, since aiokafka's clients only log why they could not connect.
    try:
        connection = await create_conn(
            host, port, request_timeout_ms=_GREETING_LIMIT_MS, **options.of_connection
        )
        try:
            return await connection.send(request)
        finally:
            connection.close()
    except (errors.KafkaError, OSError, UnicodeError) as error:
        failure = f"Kafka at {host}:{port} failed: {one_line(error)}."
        if setting := _setting_at_fault(error):
            raise KafkaRefusedError(f"{failure} Check {setting}.") from error
        raise StoreUnavailableError(failure) from error


def _setting_at_fault(error: BaseException) -> str | None:
    match error:
        case errors.SaslAuthenticationFailed():
            return "FRAGLINE_KAFKA_USERNAME and FRAGLINE_KAFKA_PASSWORD"
        case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
            return "FRAGLINE_KAFKA_SASL_MECHANISM and FRAGLINE_KAFKA_USERNAME"
        case ssl.SSLCertVerificationError():
            return "FRAGLINE_KAFKA_CA_FILE"
    return None
