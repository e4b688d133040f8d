"""Consumer groups: the rebalance protocol in which the broker assigns partitions (KIP-848)."""
