"""One module per Kafka API or stored record, written by tools/generate_messages.py."""
