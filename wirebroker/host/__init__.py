"""What a broker needs of its machine. Tests put a fake one in its place."""
