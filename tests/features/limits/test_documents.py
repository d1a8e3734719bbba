"""The limits of definitions and outputs: at each, and one step past it."""

import pytest

from fragline import Refusal
from fragline.definitions import parse_definition
from fragline.outputs import validate_output
from tests.support.api import segment

pytestmark = pytest.mark.embedded_only

PROBE = {"type": "probe"}
LEAF = {"path": "a.metadata.width", "op": "exists"}
NOTE = {"kind": "a", "start_ms": 0, "end_ms": 0}
ENDPOINT_ID = "0192f0c1-7e55-7abc-8def-0123456789ab"
REQUIRED = {"endpoint": {"endpoint_id": ENDPOINT_ID}, "redact_render": {"kinds": ["face"]}}


def names(count):
    return [f"n{number}" for number in range(count)]


def steps(**by_key):
    return parse_definition({"steps": by_key})


def option(step_type, name, value_of=lambda value: value):
    def parse(value):
        given = REQUIRED.get(step_type, {}) | {name: value_of(value)}
        steps(
            words={"type": "transcribe"}, a={"type": step_type, "needs": ["words"], "with": given}
        )

    return parse


def when(predicate):
    steps(a=PROBE, gate={"type": "filter", "needs": ["a"], "when": predicate})


def wrapped(key, count, inner):
    return wrapped(key, count - 1, {key: inner}) if count else inner


def needing(count):
    steps(**dict.fromkeys(names(count), PROBE), last={"type": "join", "needs": names(count)})


def annotation(**fields):
    validate_output({"annotations": [NOTE | fields]})


def output_of(byte_count):
    empty = '{"metadata":{"x":""},"annotations":[]}'
    validate_output({"metadata": {"x": "x" * (byte_count - len(empty))}})


ZONE = {"x": 0, "y": 0, "w": 1, "h": 1}
# What is limited: how to try a value, the least, and the most.
LIMITS = {
    "steps": (lambda n: steps(**dict.fromkeys(names(n), PROBE)), 1, 64),
    "step key": (lambda n: steps(**{"k" * n: PROBE}), 1, 63),
    "namespace": (lambda n: steps(a=PROBE | {"namespace": "k" * n}), 1, 63),
    "needs": (needing, None, 16),
    "window_ms": (lambda n: steps(a=segment("detect_scenes", n)), 1000, 3_600_000),
    "overlap_ms": (lambda n: steps(a=segment("detect_scenes", 5000, n)), 0, 2500),
    "every_ms of frames": (option("sample_frames", "every_ms"), 100, 600_000),
    "max_width": (option("sample_frames", "max_width"), 16, 7680),
    "snap_ms": (option("sample_frames", "snap_ms"), 0, 500),
    "threshold": (option("detect_scenes", "threshold", lambda n: n / 1000), 10, 1000),
    "language": (option("transcribe", "language", lambda n: "e" * n), 2, 3),
    "every_ms of faces": (option("detect_faces", "every_ms"), 20, 10_000),
    "min_confidence": (option("detect_faces", "min_confidence", lambda n: n / 1000), 0, 1000),
    "terms": (option("detect_pii", "terms", names), None, 256),
    "max_concurrency": (option("endpoint", "max_concurrency"), 1, 1024),
    "instructions": (option("review", "instructions", lambda n: "i" * n), 1, 2000),
    "expires_after_ms": (option("review", "expires_after_ms"), 60_000, 2_592_000_000),
    "kinds": (option("redact_render", "kinds", names), 1, 32),
    "box_pad": (option("redact_render", "box_pad", lambda n: n / 1000), 0, 1000),
    "mute_pad_ms": (option("redact_render", "mute_pad_ms"), 0, 2000),
    "zones": (option("redact_render", "zones", lambda n: [ZONE] * n), None, 64),
    "predicate depth": (lambda n: when(wrapped("not", n - 1, LEAF)), None, 4),
    "predicate children": (lambda n: when({"all": [LEAF] * n}), 1, 16),
    "path segments": (
        lambda n: when(LEAF | {"path": "a.metadata.tracks" + ".x" * (n - 3)}),
        None,
        16,
    ),
    "values of in": (lambda n: when(LEAF | {"op": "in", "value": [*range(n)]}), 1, 64),
    "string value": (lambda n: when(LEAF | {"op": "eq", "value": "v" * n}), None, 1024),
    "output bytes": (output_of, None, 1 << 20),
    "annotations": (lambda n: validate_output({"annotations": [NOTE] * n}), None, 10_000),
    "metadata depth": (lambda n: validate_output({"metadata": wrapped("x", n, 1)}), None, 32),
    "kind": (lambda n: annotation(kind="k" * n), 1, 64),
    "label": (lambda n: annotation(label="l" * n), None, 256),
    "text": (lambda n: annotation(text="t" * n), None, 10_000),
    "confidence": (lambda n: annotation(confidence=n / 1000), 0, 1000),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_just_where_it_is_said_to_be(name):
    attempt, least, most = LIMITS[name]
    for edge, step in ((most, 1), (least, -1))[: 1 + (least is not None)]:
        attempt(edge)
        with pytest.raises(Refusal) as refused:
            attempt(edge + step)
        assert refused.value.code in ("invalid_definition", "invalid_output")
