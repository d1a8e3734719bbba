"""Turns stored samples into pictures and sound, inside a decoder process."""
