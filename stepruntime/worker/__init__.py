"""Claims tasks, keeps their leases, and runs each by its step type."""
