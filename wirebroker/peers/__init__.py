"""Outgoing connections, and the requests that one broker sends to another or to itself."""
