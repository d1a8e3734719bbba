"""Reads stored media back: as uploaded, by track, as a clip and for playback."""
