"""Files made from a store: tracks and peaks."""
