"""The APIs of share groups (KIP-932), and of the share coordinator."""
