"""For users' own models: the functions that python steps run, and the services of endpoints."""
