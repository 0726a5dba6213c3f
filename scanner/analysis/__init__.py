"""The commands that study sequences and results: variants, score, shape, explain and cobinding."""
