"""`redact_render`: what to hide, and the copy in which it is hidden."""
