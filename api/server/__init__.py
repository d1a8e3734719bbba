"""A server process: its settings, back ends, roles and log."""
