"""The controller's decisions, its election, and a broker's channel to it."""
