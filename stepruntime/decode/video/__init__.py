"""Decoding, which runs only in the decoder processes."""
