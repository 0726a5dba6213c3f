"""Scanning on NVIDIA GPUs."""
