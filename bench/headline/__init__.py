"""The benchmarks whose rows make the main table."""
