"""The state seam: transactions are plain functions, and a back end decides where they run."""

from store.database.base import Database, Reader, Transaction, now_ms, runs_on_loop
from store.database.records import Record

__all__ = ["Database", "Reader", "Record", "Transaction", "now_ms", "runs_on_loop"]
