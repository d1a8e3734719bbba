"""Going over all that is stored: to verify it, to copy it, and to put a copy back."""
