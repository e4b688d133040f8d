"""The metadata image, the controller that changes it and the store that keeps it."""
