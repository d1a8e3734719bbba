"""`detect_pii`: finds where in a transcript something private is said."""
