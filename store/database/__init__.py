"""The state seam: transactions are plain functions, and a back end decides where they run."""

from store.database.base import Database, Reader, Transaction, brief, now_ms
from store.database.records import Record

__all__ = ["Database", "Reader", "Record", "Transaction", "brief", "now_ms"]
