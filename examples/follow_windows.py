"""A Kafka consumer that prints each window as it is cut. See docs/reference/events.md.

FRAGLINE_KAFKA=127.0.0.1:9092 python examples/follow_windows.py
"""

import asyncio
import json
import os
import sys
from contextlib import suppress

from aiokafka import AIOKafkaConsumer


async def follow() -> None:
    consumer = AIOKafkaConsumer(
        os.environ.get("FRAGLINE_KAFKA_PREFIX", "") + "windows",
        bootstrap_servers=os.environ["FRAGLINE_KAFKA"],
        group_id="follow-windows",  # never one of Fragline's, whose events it would take
        auto_offset_reset="earliest",
    )
    # Events can come again. By file and shape, this is the first index that is still news.
    next_indexes: dict[tuple[str, int, int], int] = {}
    async with consumer:
        async for record in consumer:
            event = json.loads(record.value)
            if event["version"] != 1 or event["shape"] is None:
                continue
            series = (event["file_id"], event["shape"]["window_ms"], event["shape"]["overlap_ms"])
            for window in event["windows"]:
                if window["index"] >= next_indexes.get(series, 0):
                    next_indexes[series] = window["index"] + 1
                    span = f"{window['start_ms']}-{window['end_ms']} ms"
                    print(f"{event['file_id']} window {window['index']}: {span}", flush=True)


if __name__ == "__main__":
    if "FRAGLINE_KAFKA" not in os.environ:
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt):
        asyncio.run(follow())
