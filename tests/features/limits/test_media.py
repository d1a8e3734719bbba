"""The limits of an init and a fragment: at each, and one past it."""

import pytest

from fragline import Refusal
from tests.features.limits.media import INIT, fragment_of, padded
from tests.support import boxes
from tests.support.boxes import VIDEO, Played, box

pytestmark = pytest.mark.embedded_only


def nested(depth):
    return box(b"moof", nested(depth - 1)) if depth else b""


def moofs_of(byte_count):
    sizes = [4 << 20] * 3 + [2 << 20, byte_count - (14 << 20)]
    return b"".join(padded(box(b"moof"), b"moof", size) for size in sizes)


def sent(body_of):
    return lambda value: Played(INIT, body_of(value))


# What is limited: how to try a value, the most, and the refusal past that.
LIMITS = {
    "tracks": (lambda n: Played(boxes.init(["soun"] * n)), 8, "unsupported_tracks"),
    "video tracks": (lambda n: Played(boxes.init(["vide"] * n)), 1, "unsupported_tracks"),
    "moov bytes": (lambda n: Played(padded(INIT, b"moov", n)), 4 << 20, "too_large"),
    "moof bytes": (sent(lambda n: padded(box(b"moof"), b"moof", n)), 4 << 20, "too_large"),
    "bytes of all moofs": (sent(moofs_of), 16 << 20, "too_large"),
    "samples": (sent(lambda n: fragment_of(n - 1) + fragment_of(1)), 100_000, "invalid_mp4"),
    "runs": (sent(lambda n: fragment_of(1, n)), 1000, "invalid_mp4"),
    "boxes in a moof": (sent(lambda n: box(b"moof", box(b"free") * n)), 10_000, "invalid_mp4"),
    "nesting": (sent(nested), 16, "invalid_mp4"),
    "sample ms": (
        sent(lambda n: boxes.fragment(boxes.run(VIDEO, 0, n, n))),
        3_600_000,
        "invalid_mp4",
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_just_where_it_is_said_to_be(name):
    attempt, most, code = LIMITS[name]
    attempt(most)
    with pytest.raises(Refusal) as refused:
        attempt(most + 1)
    assert refused.value.code == code
