"""What an operator sees of every role: metrics, the backlog, and the ids in log lines."""
