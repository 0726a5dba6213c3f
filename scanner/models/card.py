"""A model's card: what it may hold, and how it reads."""

from typing import Any

from scanner.bases import decode
from scanner.models.architectures import ARCHITECTURES
from scanner.models.model import Model
from scanner.models.sites import DEFAULT_P_VALUE, Sites
from scanner.results import PEAK_FLOOR

MAX_NAME_LENGTH = 100
MAX_MOTIF_WIDTH = 40


def _is_number(value: Any, low: float = 0, high: float = 2**53) -> bool:
    return isinstance(value, int | float) and low <= value <= high


def _is_share(value: Any) -> bool:
    return _is_number(value, 0, 1)


def _is_bits(value: Any) -> bool:
    return _is_number(value, -1000, 1000)


def _fits(value: Any, form: Any) -> bool:
    """A form is a type, a test, a list of one form, a tuple of forms, or a dict of forms."""
    match form:
        case dict():
            return isinstance(value, dict) and all(_fits(value.get(k), f) for k, f in form.items())
        case list():
            return isinstance(value, list) and all(_fits(item, *form) for item in value)
        case tuple():
            return (
                isinstance(value, list) and len(value) == len(form) and all(map(_fits, value, form))
            )
    return isinstance(value, form) if isinstance(form, type) else form(value)


_FORMS: dict[str, Any] = {
    "threshold": lambda value: _is_number(value, PEAK_FLOOR, 1),
    "cut_offs": [{"threshold": _is_share, "precision": _is_share, "peaks": _is_number}],
    "motif": {"log_odds": [4 * (_is_bits,)], "min_bits": _is_bits},
    "binds_dna": bool,
    "training": {"sites": _is_number},
    "measured": {"region": str, "summits": _is_number}
    | dict.fromkeys(("precision", "recall"), _is_share)
    | dict.fromkeys(("precision_interval", "recall_interval"), (_is_share, _is_share)),
    **dict.fromkeys(("assembly", "credit", "motif_id", "factor"), str),
    **dict.fromkeys(("information", "floor"), lambda value: _is_number(value, -5000, 5000)),
    **dict.fromkeys(("sources", "cell_lines", "notes"), [str]),  # noqa: RUF024 (never changed)
}


def card_fault(card: dict[str, Any]) -> str | None:
    if card["architecture"] not in ARCHITECTURES:
        return f"its architecture {card['architecture']!r} is unknown; upgrade tfbs-scan"
    if not (isinstance(card["name"], str) and 0 < len(card["name"]) <= MAX_NAME_LENGTH):
        return f"its name must have 1 to {MAX_NAME_LENGTH} characters"
    for field, form in _FORMS.items():
        if card.get(field) is not None and not _fits(card[field], form):
            return f"the field {field!r} of its card is not as docs/models.md describes it"
    if card.get("motif") and not 0 < len(card["motif"]["log_odds"]) <= MAX_MOTIF_WIDTH:
        return f"its motif must have 1 to {MAX_MOTIF_WIDTH} rows"
    return None


def summary(model: Model) -> dict[str, Any]:
    """Return the figures by which to choose between models; None where there is none."""
    measured = model.card.get("measured") or {}
    return {
        "name": model.name,
        "binds_dna": {True: "yes", False: "no"}.get(model.card.get("binds_dna", "")),
        "sites": (model.card.get("training") or {}).get("sites"),
        "average_precision": measured.get("average_precision"),
        "matrix_average_precision": measured.get("matrix_average_precision"),
        "threshold": model.threshold,
        "precision": measured.get("precision"),
        "recall": measured.get("recall"),
    }


def matrix_summary(model: Model) -> dict[str, Any]:
    """Describe a weight matrix. Its information, best score and cut-off are in bits."""
    sites = Sites.of(model)
    cut_off = sites.logit_or_best(DEFAULT_P_VALUE)
    return {
        "name": model.name,
        "width": sites.width,
        "consensus": sites.consensus,
        "information": model.card.get("information"),
        "best_score": round(sites.bits(sites.best_logit), 3),
        "cut_off": round(sites.bits(cut_off), 3),
        "p_value": float(f"{sites.p_values([cut_off]).item():.4g}"),
        "mu": round(sites.mu, 3),
    }


def describe(model: Model) -> str:
    """Return the whole card as lines of text, leaving out what the model does not have."""
    card = {field: value for field, value in model.card.items() if value is not None}
    lines = {"name": model.name}
    if "binds_dna" in card:
        lines["binds DNA"] = "itself" if card["binds_dna"] else "no; other factors bring it there"
    if "training" in card:
        lines["trained on"] = (
            f"{card['training']['sites']:,} peaks, {card.get('assembly', 'assembly unknown')}"
        )
    if "cell_lines" in card:
        lines["cell lines"] = ", ".join(card["cell_lines"])
    if model.motif:
        lines["motif"] = decode(model.motif.log_odds.argmax(axis=1))
    if model.is_matrix:
        lines |= {
            field: str(value) for field, value in matrix_summary(model).items() if value is not None
        }
    else:
        lines["cut-off"] = str(model.threshold or "none")
    lines |= _measurements(card["measured"]) if "measured" in card else {}
    for key in ("sources", "credit", "notes"):
        if key in card:
            lines[key] = card[key] if isinstance(card[key], str) else "\n".join(card[key])
    text = "\n".join(
        f"{key:13}" + value.replace("\n", "\n" + 13 * " ") for key, value in lines.items()
    )
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def _measurements(measured: dict[str, Any]) -> dict[str, str]:
    lines = {"measured on": f"{measured['region']}, {measured['summits']:,} summits"}
    for name in ("precision", "recall"):
        low, high = measured[f"{name}_interval"]
        lines[name] = f"{measured[name]:.2f} (95% interval {low:.2f} to {high:.2f}, cross-fitted)"
    if _fits(measured, {"average_precision": _is_share, "chance": _is_share}):
        lines["AP"] = f"{measured['average_precision']:.3f} (chance {measured['chance']:.4f})"
        lines["matrix AP"] = "none in JASPAR 2024"
    if _fits(measured, {"matrix": str, "matrix_average_precision": _is_share}):
        lines["matrix AP"] = f"{measured['matrix_average_precision']:.3f} ({measured['matrix']})"
    return lines
