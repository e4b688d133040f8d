"""SASL authentication, by password or token."""
