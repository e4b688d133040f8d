"""The runtime that all coordinators share, and the group coordinator."""
