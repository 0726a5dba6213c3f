"""Training and measuring on labelled sequences."""
