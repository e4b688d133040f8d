"""The APIs that brokers and the controller call on each other."""
