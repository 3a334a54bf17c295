"""A task made ready to run: its code and rows loaded, its models on a ledger, its cost bounded."""
