"""Metadata backends: where brokers register, elect a controller and store the metadata."""
