"""Makes a proxy: a short span of a file, encoded anew so that any browser plays it."""
