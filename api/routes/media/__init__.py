"""Routes that find, serve, hold and delete files."""
