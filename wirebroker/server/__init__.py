"""The broker server on trio: listeners, connections, startup and shutdown."""
