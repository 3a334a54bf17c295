"""Teleprompters, the search space, racing and selection."""
