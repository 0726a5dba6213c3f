"""How open the chromatin is in each step of 10 bases, as one of a few thousand states.

A state depends on the place and the sites alone, and is found in integers. It is found once for
all factors, each of which then only looks its numbers up.
"""

import numpy as np
from numpy.typing import NDArray

from scanner.accessibility.open_sites import STRENGTHS, OpenSites
from scanner.core.bases import Integers
from scanner.core.compiling import kernel, routine

States = NDArray[np.uint16]

STEP = 10  # divides the engines' alignment
# The lowest value of each class: bases to the nearest summit, and the weight of other sites.
DISTANCES = np.array([*range(0, 250, STEP), 250, 300, 400, 600, 1000, 1500, 2000])
_NEIGHBOURS = np.array([0, 1, 5, 10, 20])
_SURROUNDINGS = np.array([0, 5, 12, 22, 36, 56, 84, 124, 180, 260, 370])
SHAPE = len(DISTANCES), STRENGTHS, len(_NEIGHBOURS), len(_SURROUNDINGS)

_NEIGHBOUR_REACH, _SURROUNDING_REACH = 1000, 100_000
_WEAKEST_WEIGHT = 2
_FLANK_DISTANCE = 125  # no base of a wide peak counts as further from a summit
_FAR = 2**62


@routine
def _advance(values: Integers, index: int, limit: int) -> int:
    while values[index] < limit:
        index += 1
    return index


@kernel
def _fill(
    stretches: Integers, sites: Integers, edges: Integers, classes: Integers, states: States
) -> None:
    """`sites` and `edges` begin and end with a place that is out of reach."""
    summits, strengths, blurs, totals = sites[0], sites[1], sites[2], sites[3]
    reaches = np.array([_NEIGHBOUR_REACH, _SURROUNDING_REACH])
    limits = np.concatenate((-reaches, reaches))
    highest, step = classes.shape[1] - 1, 0
    for start, end in stretches:
        after, edge = np.searchsorted(summits, start), np.searchsorted(edges, start)
        bounds = np.searchsorted(summits, start + limits)
        for place in range(start + STEP // 2, end, STEP):
            after, edge = _advance(summits, after, place), _advance(edges, edge, place)
            for i in range(4):
                bounds[i] = _advance(summits, bounds[i], place + limits[i])
            site = after - (place - summits[after - 1] <= summits[after] - place)
            neighbours = totals[bounds[2]] - totals[bounds[0]]
            if bounds[0] <= site < bounds[2]:
                neighbours -= totals[site + 1] - totals[site]
            outside = min(place - edges[edge - 1], edges[edge] - place) if edge % 2 else 0
            distance = max(min(abs(place - summits[site]), _FLANK_DISTANCE + outside), blurs[site])
            states[step] = (
                classes[0, min(distance, highest)]
                + (strengths[site] * SHAPE[2] * SHAPE[3] if distance < highest else 0)
                + classes[1, min(neighbours, highest)]
                + classes[2, min(totals[bounds[3]] - totals[bounds[1]], highest)]
            )
            step += 1


class Openness:
    """Threads may share it."""

    def __init__(self, sites: OpenSites) -> None:
        weights = np.r_[0, 0, sites.strengths + _WEAKEST_WEIGHT]
        columns = np.r_[-_FAR, sites.summits, _FAR], np.pad(sites.strengths, 1)
        self._sites = np.array([*columns, np.pad(sites.blurs, 1), weights.cumsum()])
        self._edges = np.r_[-_FAR, sites.edges, _FAR]
        values = np.arange(DISTANCES[-1] + 1)
        strides = SHAPE[1] * SHAPE[2] * SHAPE[3], SHAPE[3], 1
        self._classes = np.array(
            [
                (lowest.searchsorted(values, "right") - 1) * stride
                for lowest, stride in zip(
                    (DISTANCES, _NEIGHBOURS, _SURROUNDINGS), strides, strict=True
                )
            ]
        )

    def states(self, stretches: Integers) -> States:
        """Return the states of n × (start, end) on the sites' axis, in whole steps, end to end."""
        states = np.empty(np.diff(stretches).sum() // STEP, np.uint16)
        _fill(stretches, self._sites, self._edges, self._classes, states)
        return states
