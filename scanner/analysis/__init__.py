"""The commands that study sequences and results: score, shape, explain and cobinding."""
