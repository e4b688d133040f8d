"""Programs to read and to run. docs/delivery.md explains them."""
