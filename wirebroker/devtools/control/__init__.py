"""Watching a running cluster, and making it fail on purpose. Loaded only when asked for."""
