"""The embedded metadata backend, for brokers in one process: memory and SQLite."""
