"""Share partitions (KIP-932): in-flight records, share sessions and the share coordinator."""
