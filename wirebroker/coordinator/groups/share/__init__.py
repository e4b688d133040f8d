"""Share groups: their members, and who reads which partitions (KIP-932)."""
