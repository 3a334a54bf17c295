"""What tests and benchmarks share: a scripted endpoint, simulated models, and a PostgreSQL server."""
