"""A model as judge: its ratings, and how far people agree with them."""
