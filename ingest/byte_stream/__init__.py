"""Cuts an upload that arrives as plain bytes into fragments and parts."""
