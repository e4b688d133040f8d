"""Tests of wirebroker itself."""
