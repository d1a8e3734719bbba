"""A strict reader and a small writer of MP4, free of I/O."""
