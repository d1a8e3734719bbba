"""For the services that endpoint steps call."""
