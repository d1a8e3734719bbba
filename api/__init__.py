"""The ways in: REST routes, server commands, and the wiring of roles."""
