"""Decoder processes, and the protocol between them and their worker."""
