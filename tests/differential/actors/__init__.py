"""What the workloads share: builders of requests, and clients that remember their state."""
