"""What every route shares: routing, authentication, limits, and reading and answering a request."""
