"""Verifies and stores the fragments of an MP4. Every way in ends here."""
