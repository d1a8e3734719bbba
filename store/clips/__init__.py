"""Clips: a span of a stream by time of day, fetched from its cards where need be."""
