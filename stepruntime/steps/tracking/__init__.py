"""What the steps that follow things through pictures have in common."""
