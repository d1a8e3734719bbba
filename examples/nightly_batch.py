"""Runs a pipeline on all that was recorded on one day.

    python examples/nightly_batch.py PIPELINE [DAY]

DAY is a date in UTC, and defaults to yesterday. Run again for the same day, it starts only the
files that have no run of this pipeline yet, such as those that came late.
"""

import sys
from datetime import UTC, date, datetime, time, timedelta

from fragline import Client

LARGEST_BATCH = 1000


def main(pipeline_name: str, day: date) -> int:
    start = datetime.combine(day, time(), UTC)
    with Client() as client:
        pipeline_id = client.find_pipeline(pipeline_name)["id"]
        end = start + timedelta(days=1)
        recorded = list(client.iterate_files(status="ready", recorded_from=start, recorded_to=end))
        runs = [
            {"file_id": file["id"], "external_id": f"nightly {day}"}
            for file in reversed(recorded)
            if not client.list_pipeline_runs(pipeline_id=pipeline_id, file_id=file["id"])["data"]
        ]
        failed_count = 0
        for first in range(0, len(runs), LARGEST_BATCH):
            some = runs[first : first + LARGEST_BATCH]
            batch = client.create_pipeline_batch(pipeline_id, some, max_in_flight=20)
            failed_count += client.wait_for_pipeline_batch(batch["id"])["failed_count"]
    print(f"{day}: {len(recorded)} recorded, {len(runs)} run, {failed_count} failed")
    return 1 if failed_count else 0


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    sys.exit(main(sys.argv[1], date.fromisoformat(sys.argv[2]) if sys.argv[2:] else yesterday))
