"""What each server's log looks like. Nothing here needs Spark."""
