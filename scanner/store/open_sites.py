"""A cell type's open sites, kept in the store so that no worker needs the user's file."""

import contextlib

import zarr

from scanner.accessibility.sites import ARRAYS, OpenSites
from scanner.errors import ScanError
from scanner.store.arrays import read_array, write_array
from scanner.store.place import Place

FOLDER = "accessibility"


def write_sites(root: zarr.Group, sites: OpenSites) -> None:
    for name in ARRAYS:
        write_array(root, f"{FOLDER}/{name}", getattr(sites, name))


def read_sites(place: Place) -> OpenSites:
    root = place.group()
    header = root.metadata.attributes
    with contextlib.suppress(KeyError, RuntimeError, ValueError):  # the last two from the codecs
        arrays = {name: read_array(root, f"{FOLDER}/{name}") for name in ARRAYS}
        sites = OpenSites(**arrays, is_ranked=header["accessibility"]["ranked"])
        # zarr would read a lost file as zeros.
        if sites.checksum == header["options"]["accessibility"]:
            return sites
    raise ScanError(
        f"{place.location} has lost its open sites; copy the store again, or scan with --force"
    )
