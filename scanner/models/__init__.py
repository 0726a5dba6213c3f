"""Model files, the shipped models, the shape table and the networks."""
