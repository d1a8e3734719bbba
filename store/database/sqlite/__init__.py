"""The database of one machine: SQLite, with one writer and group commit."""
