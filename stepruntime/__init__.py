"""Claims tasks and runs them in warm child processes."""
