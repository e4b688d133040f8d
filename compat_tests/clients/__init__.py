"""The tests' side of the drivers: every client library behind one interface."""
