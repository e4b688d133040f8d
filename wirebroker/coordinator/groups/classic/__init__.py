"""The classic group protocol: all members rejoin in each rebalance, and the leader assigns."""
