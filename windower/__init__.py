"""Turns boundaries into windows."""
