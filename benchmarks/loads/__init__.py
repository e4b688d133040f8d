"""The loads of the comparison. Each runs one round on one subject, and returns its figures."""
