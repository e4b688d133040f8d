"""Producing, fetching, and looking up leaders and offsets."""
