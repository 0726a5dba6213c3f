"""The zarr store. `docs/formats.md` specifies it."""
