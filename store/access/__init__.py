"""Who may do what: keys, tokens, quotas, stored secrets and the audit log."""
