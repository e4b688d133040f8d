"""Chaos: faults that a healthy cluster may cause, aimed by a calm run, and shrunk on a failure."""
