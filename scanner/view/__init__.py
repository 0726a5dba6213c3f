"""What a view or a figure shows, and the files for IGV and UCSC."""
