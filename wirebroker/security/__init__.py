"""Authentication, authorization and client quotas."""
