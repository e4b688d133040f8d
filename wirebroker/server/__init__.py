"""The trio shell: listeners, connections, the real host, and the wiring of one broker."""
