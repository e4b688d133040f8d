"""The group coordinator: classic, consumer, share and streams groups, and committed offsets."""
