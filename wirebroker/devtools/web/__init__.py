"""The HTTP side: a JSON API, metrics and the console. Only `--http-port` loads it."""
