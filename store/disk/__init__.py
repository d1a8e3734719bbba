"""This machine's disks: durable writes, locks between processes, and free room."""
