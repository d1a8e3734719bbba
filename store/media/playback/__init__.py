"""HLS and DASH from stored media. docs/reference/playback.md states the rules.

A row of the `segments` table is called a *run* here, and a *segment* is what a player fetches.
"""
