"""How far each consumer group is behind, asked of the brokers, so that a dead one shows too."""

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from store.events.base import CONSUMERS, TOPICS
from store.events.kafka.broker import KafkaOptions, as_unavailable, started


async def unread_counts(options: KafkaOptions) -> dict[str, int]:
    with as_unavailable():
        admin = AIOKafkaAdminClient(**options.of_client)
        try:
            await admin.start()
            topics = await admin.describe_topics([options.prefix + name for name in TOPICS])
            committed = {
                name: await admin.list_consumer_group_offsets(options.prefix + name)
                for name in CONSUMERS
            }
        finally:
            await admin.close()
        parts = [
            TopicPartition(t["topic"], p["partition"]) for t in topics for p in t["partitions"]
        ]
        async with started(AIOKafkaConsumer(**options.of_client)) as consumer:
            firsts = await consumer.beginning_offsets(parts)
            ends = await consumer.end_offsets(parts)

    def unread(name: str, part: TopicPartition) -> int:
        read_until = committed[name][part].offset if part in committed[name] else 0
        return int(max(0, ends[part] - max(read_until, firsts[part])))

    return {
        name: sum(unread(name, p) for p in parts if p.topic.removeprefix(options.prefix) in read)
        for name, read in CONSUMERS.items()
    }
