"""The v2 record batch format: header, compression and validation."""
