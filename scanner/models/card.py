"""A model's card: all that its file says beside the weights. `docs/models.md` has the meanings.

The types are also the checks that a file's card must pass. Other fields are kept unchecked.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Required, TypedDict, get_args, get_origin, get_type_hints

from scanner.core.scores import PEAK_FLOOR

MAX_NAME_LENGTH = 100
MAX_MOTIF_WIDTH = 40

Test = Callable[[Any], bool]


def _between(low: float, high: float) -> Test:
    return lambda value: low <= value <= high


def _of_length(low: int, high: int) -> Test:
    return lambda value: low <= len(value) <= high


Share = Annotated[float, _between(0, 1)]
Count = Annotated[float, _between(0, 2**53)]
Bits = Annotated[float, _between(-1000, 1000)]
Interval = Annotated[list[Share], _of_length(2, 2)]


class MotifCard(TypedDict):
    log_odds: Annotated[
        list[Annotated[list[Bits], _of_length(4, 4)]], _of_length(1, MAX_MOTIF_WIDTH)
    ]
    min_bits: Bits


class OwnSites(TypedDict, total=False):
    min_bits: Bits
    ctcf_bits: Bits


class CutOffRow(TypedDict, total=False):
    threshold: Required[Share]
    precision: Required[Share]
    peaks: Required[Count]
    recall: Share


class Training(TypedDict, total=False):
    sites: Required[Count]
    recipe: Any


class Measured(TypedDict, total=False):
    region: Required[str]
    summits: Required[Count]
    precision: Required[Share]
    recall: Required[Share]
    precision_interval: Required[Interval]
    recall_interval: Required[Interval]
    average_precision: Share
    chance: Share
    matrix: str
    matrix_average_precision: Share
    own_motif_share: Share
    motif_recall: Share
    indirect_precision: Share
    indirect_recall: Share


class CellTypeFit(TypedDict):
    fit: str
    chromatin: list[float]
    joint: list[float]


class Card(TypedDict, total=False):
    name: Annotated[str, _of_length(1, MAX_NAME_LENGTH)]
    architecture: str
    length: Any  # these two are checked by the architecture
    options: Any
    threshold: Annotated[float, _between(PEAK_FLOOR, 1)]
    cut_offs: list[CutOffRow]
    motif: MotifCard
    own_sites: OwnSites
    indirect_cut_offs: list[CutOffRow]
    family: str
    binds_dna: bool
    training: Training
    measured: Measured
    assembly: str
    credit: str
    sources: list[str]
    cell_lines: list[str]
    notes: list[str]
    replaces: list[str]
    # Of a network for many factors, and of each of them:
    factors: list[dict[str, Any]]
    output: Annotated[int, _between(0, 2**31)]
    # Of a weight matrix:
    motif_id: str
    factor: str
    information: Annotated[float, _between(-5000, 5000)]
    # Added by a scan:
    floor: Annotated[float, _between(-5000, 5000)]
    cell_type: CellTypeFit


@functools.cache
def _test_for(form: Any) -> Test:
    origin, arguments = get_origin(form), get_args(form)
    if origin is Required:
        return _test_for(*arguments)
    if origin is Annotated:
        has_type, is_within = _test_for(arguments[0]), arguments[1]
        return lambda value: has_type(value) and is_within(value)
    if origin is list:
        is_item = _test_for(*arguments)
        return lambda value: isinstance(value, list) and all(map(is_item, value))
    if hasattr(form, "__required_keys__"):
        return lambda value: isinstance(value, dict) and faulty_field(value, form) is None
    types = {Any: object, float: int | float}.get(form, origin or form)
    return lambda value: isinstance(value, types)


@functools.cache
def _fields_of(record: Any) -> list[tuple[str, Test, bool]]:
    forms = get_type_hints(record, include_extras=True)
    return [(name, _test_for(it), name in record.__required_keys__) for name, it in forms.items()]


def faulty_field(values: Any, record: Any = Card) -> str | None:
    """Name the first field that is not of its type. A null counts as left out."""
    for name, passes, is_required in _fields_of(record):
        if is_required if (value := values.get(name)) is None else not passes(value):
            return name
    return None
