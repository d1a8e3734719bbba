"""More processes for a server's requests, on a machine that has the cores for them."""
