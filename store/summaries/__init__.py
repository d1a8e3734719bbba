"""Read-only summaries across files and runs, for the dashboard and for metrics."""
