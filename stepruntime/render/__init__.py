"""Makes the redacted file. All but `plan` runs only in the decoder processes."""
