"""The loops: each method as a short generator that does no I/O."""
