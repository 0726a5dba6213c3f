"""Training models on ChIP-seq peaks or labelled sequences, and measuring them."""
