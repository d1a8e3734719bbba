"""Speech to timed words, which runs only in the decoder processes."""
