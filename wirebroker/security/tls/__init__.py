"""TLS: encryption, and authentication by certificate."""
