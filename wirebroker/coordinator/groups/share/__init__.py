"""Share groups: membership and partition assignment (KIP-932)."""
