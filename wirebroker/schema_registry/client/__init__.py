"""A client of any schema registry: over HTTP, or straight on a cluster's `_schemas`."""
