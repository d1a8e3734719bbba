"""Live push: one long request from a camera, with reconnects and rolling."""
