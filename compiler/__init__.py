"""Compile a declared task into the cheapest prompt program that measurably does it well."""
