"""The task file's schema, and task and role signatures."""
