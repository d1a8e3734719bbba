"""Cuts the groups of pictures that cover a span out of a recording, with their telemetry.

Nothing is decoded or encoded, and the same span always gives the same bytes, so an upload resumes.
"""
