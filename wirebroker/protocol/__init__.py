"""The wire codec, error codes and `ApiError`."""
