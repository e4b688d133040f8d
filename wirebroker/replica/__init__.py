"""Replication: leaders and followers, the ISR, the high watermark and delayed operations."""
