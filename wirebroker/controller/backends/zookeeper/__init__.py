"""The ZooKeeper metadata backend and store, for brokers in separate processes."""
