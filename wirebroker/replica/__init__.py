"""Partitions in service: leadership, the high watermark, waiting produces and fetches."""
