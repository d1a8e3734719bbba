"""Streams as vehicles: their health, their footage by time of day, their cards, and clips."""
