"""What Fragline is measured beside."""
