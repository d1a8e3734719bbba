"""Routes by which media comes in."""
