"""What a model's card may hold."""

from typing import Any

from scanner.core.scores import PEAK_FLOOR
from scanner.models.kind import kind_names
from scanner.models.networks import ARCHITECTURES

MAX_NAME_LENGTH = 100
MAX_MOTIF_WIDTH = 40


def _is_number(value: Any, low: float = 0, high: float = 2**53) -> bool:
    return isinstance(value, int | float) and low <= value <= high


def is_share(value: Any) -> bool:
    return _is_number(value, 0, 1)


def _is_bits(value: Any) -> bool:
    return _is_number(value, -1000, 1000)


def fits(value: Any, form: Any) -> bool:
    """A form is a type, a test, a list of one form, a tuple of forms, or a dict of forms."""
    match form:
        case dict():
            return isinstance(value, dict) and all(fits(value.get(k), f) for k, f in form.items())
        case list():
            return isinstance(value, list) and all(fits(item, *form) for item in value)
        case tuple():
            return (
                isinstance(value, list) and len(value) == len(form) and all(map(fits, value, form))
            )
    return isinstance(value, form) if isinstance(form, type) else form(value)


_FORMS: dict[str, Any] = {
    "threshold": lambda value: _is_number(value, PEAK_FLOOR, 1),
    "cut_offs": [{"threshold": is_share, "precision": is_share, "peaks": _is_number}],
    "motif": {"log_odds": [4 * (_is_bits,)], "min_bits": _is_bits},
    "binds_dna": bool,
    "factors": [dict],
    "output": lambda value: type(value) is int and value >= 0,
    "training": {"sites": _is_number},
    "measured": {"region": str, "summits": _is_number}
    | dict.fromkeys(("precision", "recall"), is_share)
    | dict.fromkeys(("precision_interval", "recall_interval"), (is_share, is_share)),
    **dict.fromkeys(("assembly", "credit", "motif_id", "factor"), str),
    **dict.fromkeys(("information", "floor"), lambda value: _is_number(value, -5000, 5000)),
    **dict.fromkeys(("sources", "cell_lines", "notes"), [str]),  # noqa: RUF024 (never changed)
}


def card_fault(card: dict[str, Any]) -> str | None:
    if not isinstance(card["architecture"], str) or card["architecture"] not in {
        *ARCHITECTURES,
        *kind_names(),
    } - {"network"}:
        return f"its architecture {card['architecture']!r} is unknown; upgrade tfbs-scan"
    if not (isinstance(card["name"], str) and 0 < len(card["name"]) <= MAX_NAME_LENGTH):
        return f"its name must have 1 to {MAX_NAME_LENGTH} characters"
    for field, form in _FORMS.items():
        if card.get(field) is not None and not fits(card[field], form):
            return f"the field {field!r} of its card is not as docs/models.md describes it"
    if card.get("motif") and not 0 < len(card["motif"]["log_odds"]) <= MAX_MOTIF_WIDTH:
        return f"its motif must have 1 to {MAX_MOTIF_WIDTH} rows"
    if "factors" not in card:
        return None
    shared = {field: value for field, value in card.items() if field not in ("name", "factors")}
    for own in card["factors"] or [{}]:
        if (
            own.get("architecture", card["architecture"]) != card["architecture"]
            or "factors" in own
        ):
            return "its factors must share its network"
        if fault := card_fault({"name": None} | shared | own):
            return f"in one of its factors, {fault}"
    return None
