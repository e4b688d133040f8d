"""Programs to read and to run. docs/learn/delivery.md explains them."""
