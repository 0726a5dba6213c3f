"""The fused engine for CPUs: the sliding form of D-SSCA in explicit vectors."""
