"""Small tables that are written and read whole."""

from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from scanner.store.layout import Layout

# A chunk is the file c.0, not c/0: quotas count folders too.
_FLAT_KEYS: Any = {"name": "default", "separator": "."}


def write_array(group: zarr.Group, name: str, values: NDArray[Any]) -> None:
    group.create_array(
        name, data=values, chunks=values.shape, chunk_key_encoding=_FLAT_KEYS, overwrite=True
    )


def read_array(group: zarr.Group, name: str) -> NDArray[Any]:
    return np.asarray(group[name])


def write_layout(root: zarr.Group, layout: Layout) -> None:
    write_array(root, "contigs/name", np.array(layout.names, np.dtypes.StringDType()))
    write_array(root, "contigs/length", layout.lengths)
    write_array(root, "contigs/first_bin", layout.first_bins[:-1])
    write_array(root, "regions", layout.regions)


def read_layout(root: zarr.Group) -> Layout:
    names, lengths, regions = (
        read_array(root, name) for name in ("contigs/name", "contigs/length", "regions")
    )
    return Layout(names.tolist(), lengths, regions, root.metadata.attributes["options"]["bin"])
