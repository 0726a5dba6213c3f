"""Files made from a store: tracks, peaks and tables."""
