"""Sending a request to a model, and what its errors mean."""
