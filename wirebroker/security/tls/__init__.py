"""Encrypting a connection, and proving who is at its ends by certificates."""
