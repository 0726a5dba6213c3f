"""Making a model from ChIP-seq peaks, and measuring it."""
