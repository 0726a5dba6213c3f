"""The effects of alleles on binding."""
