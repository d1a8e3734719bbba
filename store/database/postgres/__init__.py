"""The database of a cluster: PostgreSQL."""
