"""Turns a complete upload in another format into fragments."""
