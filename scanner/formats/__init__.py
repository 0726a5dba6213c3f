"""File formats, read and written. They know nothing of a genome's names or of a store."""
