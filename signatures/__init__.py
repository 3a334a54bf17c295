"""A task's fields, the roles around it, and the user's own prompt."""
