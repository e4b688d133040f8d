"""The registry and the store of brokers that do not share a process."""
