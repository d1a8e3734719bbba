"""What cameras record beside the picture: where they were, and how they were shaken."""
