"""Pipelines, their runs, and the tasks and results of those runs."""
