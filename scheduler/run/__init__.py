"""Advances one run within one transaction."""
