"""The registry and the store of brokers in separate processes, on Apache ZooKeeper."""
