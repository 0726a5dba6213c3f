"""Weight matrices."""
