"""The classic group protocol: members join in rounds, and their leader assigns the work."""
