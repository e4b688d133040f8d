"""The host interfaces on a real machine: Linux, macOS or Windows."""
