"""Small tables that are written and read whole."""

from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray


def write_array(group: zarr.Group, name: str, values: NDArray[Any]) -> None:
    group.create_array(name, data=values, chunks=values.shape, overwrite=True)


def read_array(group: zarr.Group, name: str) -> NDArray[Any]:
    return np.asarray(group[name])
