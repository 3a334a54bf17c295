"""A task's rows, and how they are split."""
