"""File records, and the transactions by which media enters them."""
