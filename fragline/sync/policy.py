"""Which recordings are sent unasked, and in what order."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from fragline.resources import SendPolicy
from fragline.sync.card import Card
from fragline.sync.folder import Found, in_order
from fragline.sync.turns import Priority

_URGENT_KINDS = ("event", "manual")
_LEAST_SENT = {"all": Priority.REST, "events": Priority.EVENT, "none": Priority.REQUEST}


class Policy(NamedTuple):
    card: Card
    send: SendPolicy

    def priority_of(self, found: Found) -> Priority:
        if found.is_asked_for:
            return Priority.REQUEST
        return Priority.EVENT if self.card.kind_of(found.named) in _URGENT_KINDS else Priority.REST

    def is_wanted(self, found: Found) -> bool:
        return self.priority_of(found) <= _LEAST_SENT[self.send]

    def in_turn(self, recordings: Sequence[Found]) -> list[Found]:
        """Sort: what was asked for, then events with the newest first, then the oldest first."""
        alike = {each: [r for r in recordings if self.priority_of(r) is each] for each in Priority}
        return list(chain(*(in_order(own, each is Priority.EVENT) for each, own in alike.items())))
