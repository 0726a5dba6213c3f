"""Fitting a sequence score to one cell type's open chromatin."""
