"""Benchmarks that print a table of their own."""
