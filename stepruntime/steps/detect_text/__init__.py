"""Finds number plates, overlays and other text, and follows them. It reads none."""
