"""Endpoints, the embedded engine, the ledger and the budget."""
