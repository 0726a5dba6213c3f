"""Showing a store in genome browsers."""
