"""Requests to users' endpoints and webhooks."""
