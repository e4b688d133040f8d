"""Drivers for the Python client libraries."""
