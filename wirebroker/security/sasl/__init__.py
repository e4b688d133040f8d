"""Proving who a client is by a password or a token."""
