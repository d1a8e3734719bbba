"""`fragline sync`: uploads each recording in a folder once."""
