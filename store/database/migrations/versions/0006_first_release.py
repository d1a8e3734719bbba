"""The schema of the first release. A new database is made from `schema/` instead."""

revision = "0006"
down_revision = None
