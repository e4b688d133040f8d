"""The backend of brokers in one process: memory and SQLite."""
