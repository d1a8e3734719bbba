"""Turns bytes into verified, stored fragments and watermarks."""
