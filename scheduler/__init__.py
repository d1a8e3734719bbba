"""Decides what may start and when a run ends."""
