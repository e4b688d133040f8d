"""Measurements, as ratios within one run. See docs/reference/performance.md."""
