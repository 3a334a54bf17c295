"""Exports: a compiled program as files for production."""
