"""A scan from options to files: planning, one chunk's work, and running the chunks."""
