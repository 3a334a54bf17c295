"""The DSPy modules, their adapter and saved programs."""
