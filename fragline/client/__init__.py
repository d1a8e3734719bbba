"""The HTTP client and the uploader."""
