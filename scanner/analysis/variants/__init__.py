"""The effects of a VCF's alleles."""
