"""The controller: its decisions, its election, and each broker's channel to it."""
