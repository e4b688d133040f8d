"""Starts brokers and fetches the tools that tests drive them with."""
