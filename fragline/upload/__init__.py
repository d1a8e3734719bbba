"""Reads a recording and sends it over a bad link."""
