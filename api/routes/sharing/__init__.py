"""Routes that hand a file to someone outside, with proof of where it came from."""
