"""Annotations across files: their index, the search of it, and the alerts that they raise."""
