"""Streams as vehicles: their footage by time of day, their cards, and their health."""
