"""The event seam. Events are written by `Transaction.emit`, and arrive at least once."""

from store.events.base import CONSUMERS, EventLog, Handler

__all__ = ["CONSUMERS", "EventLog", "Handler"]
