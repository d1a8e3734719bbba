"""Webhooks, their deliveries, and the addresses that outgoing requests may reach."""
