"""Routes for keys, sessions, the audit log, monitoring and the dashboard's files."""
