"""The event log in Kafka. Events commit to an outbox table, and a relay publishes them."""

from store.events.kafka.broker import KafkaOptions
from store.events.kafka.log import KafkaEventLog

__all__ = ["KafkaEventLog", "KafkaOptions"]
