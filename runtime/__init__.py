"""The loops, rendering and parsing: standard library only, because an export ships this code."""
