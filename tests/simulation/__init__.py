"""Tests on the simulator, which `tests.support.simulator` describes."""
