"""Records in the registry's wire format, to JSON and from it."""
