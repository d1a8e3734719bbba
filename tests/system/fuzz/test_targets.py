"""Each target's checks on its seeds and on seeded changes to them, with no need for atheris."""

import importlib
import random

import pytest

from tests.system.fuzz import TARGETS

pytestmark = pytest.mark.embedded_only


def changed(data, draw, words):
    at = draw.randrange(len(data) + 1)
    new = draw.choice((b"", draw.randbytes(1), draw.choice(words)))
    return data[:at] + new + data[at + draw.choice((0, 1, len(new))) :]


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_finds_nothing_and_sees_both_verdicts(name):
    target, draw = importlib.import_module(f"tests.system.fuzz.{name}"), random.Random(name)

    def change(data):
        return changed(data, draw, target.WORDS)

    seeds = target.seeds()
    mutate = getattr(target, "mutate", lambda data, *_: change(data))
    inputs = seeds + [mutate(draw.choice(seeds), draw, change) for _ in range(100)]
    assert {target.check(data) for data in inputs} == {True, False}
