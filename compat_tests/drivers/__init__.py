"""One small program for each client library. README.md describes the protocol they speak."""
