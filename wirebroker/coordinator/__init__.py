"""The coordinator runtime, shared by all coordinators, and the group coordinator."""
