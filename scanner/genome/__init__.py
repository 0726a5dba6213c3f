"""Reference genomes, their contigs, and regions of them."""
