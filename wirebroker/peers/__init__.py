"""Calls from one broker to another, or to itself."""
