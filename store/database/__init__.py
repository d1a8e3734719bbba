"""The state seam: transactions are plain functions, and a back end decides where they run."""

from store.database.base import Database, Reader, Record, Transaction, now_ms

__all__ = ["Database", "Reader", "Record", "Transaction", "now_ms"]
