"""Read-only access to log files, whether or not a broker is running on them."""
