"""Makes each camera's part of a clip from the stored files that its plan names."""
