"""Programs that maintain the source tree."""
