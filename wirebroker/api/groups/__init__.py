"""The group coordinator's APIs: classic, consumer and streams groups, and committed offsets."""
