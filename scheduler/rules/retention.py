"""For how long a file is kept."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Rule(NamedTuple):
    label: str
    value: str | None  # any will do
    kept_ms: int


class Retention(NamedTuple):
    default_ms: int | None  # for a file that no rule fits; none is for ever
    rules: Sequence[Rule] = ()

    def kept_ms(self, labels: Mapping[str, str]) -> int | None:
        """Return the longest time of the rules that fit, or else the default."""
        named = (rule for rule in self.rules if rule.label in labels)
        fitting = (rule.kept_ms for rule in named if rule.value in (None, labels[rule.label]))
        return max(fitting, default=self.default_ms)

    @property
    def shortest_ms(self) -> int | None:
        times_ms = (self.default_ms, *(rule.kept_ms for rule in self.rules))
        return min((each for each in times_ms if each is not None), default=None)
