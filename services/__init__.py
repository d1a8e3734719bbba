"""Real Kafka, PostgreSQL and MinIO on loopback, for tests and benchmarks. Not for production."""
