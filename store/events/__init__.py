"""The event seam. Events are written by `Transaction.emit`, and arrive at least once."""

from store.events.base import CONSUMERS, EventHandler, EventLog

__all__ = ["CONSUMERS", "EventHandler", "EventLog"]
