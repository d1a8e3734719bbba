"""The scheduler's rules, as functions without I/O."""
