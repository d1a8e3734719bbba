"""The state seam: transactions are plain functions, and a back end decides where they run."""

from store.database.base import Database, Reader, Transaction, now_ms, runs_on_loop
from store.database.rows import Row, present, select_as

__all__ = [
    "Database",
    "Reader",
    "Row",
    "Transaction",
    "now_ms",
    "present",
    "runs_on_loop",
    "select_as",
]
