"""What people and policies do to runs: cancel, retry, review, batch and delete."""
