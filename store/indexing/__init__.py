"""Finds the samples of a recording that is kept whole, while its parts arrive.

Whichever process has stored a part then reads on from the state in the file's row.
"""
