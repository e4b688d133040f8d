"""Small applications, each with one classic Kafka bug and a fixed twin. See README.md."""
