"""A model's card as `models` shows it."""

from typing import Any

from scanner.core.bases import decode
from scanner.models.catalog import shipped_average_precisions
from scanner.models.families import find_factor
from scanner.models.model import Model


def shipped_summary(model: Model) -> dict[str, Any]:
    """Add to a shipped model's figures its family, and both networks' accuracy side by side."""
    known, both = find_factor(model.name), shipped_average_precisions(model.name)
    return {
        **model.kind.summary(model),
        "family": known and known.family,
        "network": model.architecture,
        **{f"{network}_average_precision": figure for network, figure in both.items()},
    }


def describe(model: Model) -> str:
    """Return the whole card as lines of text, leaving out what the model does not have."""
    card: Any = {field: value for field, value in model.card.items() if value is not None}
    lines = {"name": model.name, "architecture": model.architecture}
    if (known := find_factor(model.name)) and known.family:
        lines["family"] = known.family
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
    lines |= model.kind.details(model)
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
    if (share := measured.get("own_motif_share")) is not None:
        lines["own sites"] = f"{share:.0%} of the peaks that --indirect gives"
    if (share := measured.get("motif_recall")) is not None:
        lines["with motif"] = f"recall {share:.2f} among the summits that hold its motif"
    precision, recall = measured.get("indirect_precision"), measured.get("indirect_recall")
    if precision is not None and recall is not None:
        lines["--indirect"] = f"precision {precision:.2f}, recall {recall:.2f}"
    if None not in (measured.get("average_precision"), measured.get("chance")):
        lines["AP"] = f"{measured['average_precision']:.3f} (chance {measured['chance']:.4f})"
        lines["matrix AP"] = "none in JASPAR 2024"
    if None not in (measured.get("matrix"), measured.get("matrix_average_precision")):
        lines["matrix AP"] = f"{measured['matrix_average_precision']:.3f} ({measured['matrix']})"
    return lines
