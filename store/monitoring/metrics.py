"""What this process has done since it started. No label holds a name or text of a user's."""

from collections.abc import Iterable
from itertools import chain

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)

disable_created_metrics()  # type: ignore[no-untyped-call]

REGISTRY = CollectorRegistry()
ProcessCollector("fragline", registry=REGISTRY)

_BUCKETS_S = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"fragline_{name}", meaning, labels, registry=REGISTRY)


def _seconds(name: str, meaning: str, *labels: str) -> Histogram:
    return Histogram(
        f"fragline_{name}_seconds", meaning, labels, registry=REGISTRY, buckets=_BUCKETS_S
    )


RECEIVED_BYTES = _counter("received_bytes", "Bytes of request bodies, as they arrive.", "route")
SENT_BYTES = _counter("sent_bytes", "Bytes of media and event streams, as they leave.", "route")
VERIFIED_BYTES = _counter("verified_bytes", "Bytes of acknowledged fragments.", "upload_method")
VERIFIED_FRAGMENTS = _counter("verified_fragments", "Acknowledged fragments.", "upload_method")
REQUESTS = _counter("requests", "Answered requests.", "route", "status")
REQUEST_SECONDS = _seconds("request", "From a request's head to its answer.", "route")
REFUSALS = _counter("refusals", "Refused requests, by error code.", "code")
FILES = _counter("files", "Files that came to each status, or were sealed.", "event")
CLIPS = _counter("clips", "Clips that were asked for, or came to each end.", "event")
RUNS = _counter("runs", "Runs that ended.", "status")
ATTEMPTS = _counter("step_attempts", "Attempts at a window or a file step.", "type", "outcome")
STEP_SECONDS = _seconds("step", "A worker's time on one attempt, without a callback's.", "type")
ENDPOINT_ERRORS = _counter("endpoint_errors", "Failed attempts.", "endpoint_id", "code")
WEBHOOK_ERRORS = _counter("webhook_errors", "Failed attempts at a delivery.", "webhook_id")


def with_counts_of(own: Iterable[Metric], others: Iterable[Iterable[Metric]]) -> list[Metric]:
    """Return one process's metrics, with the counters and histograms of others added to them."""
    counted = (each for each in chain(*others) if each.type in ("counter", "histogram"))
    families: dict[str, Metric] = {}
    totals: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = {}
    for family in chain(own, counted):
        families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
        for sample in family.samples:
            series = (family.name, sample.name, tuple(sample.labels.items()))
            totals[series] = totals.get(series, 0) + sample.value
    for (family_name, name, labels), value in totals.items():
        families[family_name].add_sample(name, dict(labels), value)
    return list(families.values())
