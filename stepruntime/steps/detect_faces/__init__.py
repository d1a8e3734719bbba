"""Finding and following faces, which runs only in the decoder processes."""
