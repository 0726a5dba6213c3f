"""Give each model its factor's own motif, and measure again the peaks of those that change.

python workflows/models/own_motifs.py DATA [FACTOR…]    # DATA is as for build.py

The weights stay as they are, and so do the tracks and the fits for cell types.
"""

from dataclasses import replace
from pathlib import Path

import click
from cards import own_motif, ship
from corpus import SHIPPED, Corpus, settings_option

import scanner
from scanner.accessibility.cell_types import FITS_FILE
from scanner.core.paths import written_whole
from scanner.engines.base import create_engine
from scanner.models.model import Model
from scanner.training.calibration import calibration


def with_peaks_measured(corpus: Corpus, model: Model) -> Model:
    outcomes, _ = corpus.outcomes(model, create_engine("fused", model).base_logits)
    measured = model.card["measured"]
    _, card = calibration(model, outcomes, measured["region"])  # the line is in its weights already
    card["measured"] = measured | card["measured"] | {"summits": measured["summits"]}
    return model.with_card("own_sites", "indirect_cut_offs", **card)


def keep_fit(fits: Path, before: Model, after: Model) -> None:
    """The fits know a model by a checksum that covers its motif."""
    with written_whole(fits) as partial:
        partial.write_text(fits.read_text().replace(before.checksum, after.checksum))


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("factors", nargs=-1)
@settings_option
@click.option("--models", type=Path, default=SHIPPED, help="By default, the package's folder.")
@click.option("--fits", type=Path, default=FITS_FILE, help="By default, the package's.")
def main(data: Path, factors: tuple[str, ...], settings: Path, models: Path, fits: Path) -> None:
    corpus = Corpus(data, settings)
    for tf in factors or sorted(path.stem for path in models.glob("*.safetensors")):
        before = scanner.load_model(path := models / f"{tf}.safetensors")
        motif = own_motif(before.motif, tf, turn=False)  # users' strands stay as they are
        after = replace(before, card=before.card | {"motif": motif and motif.as_card()})
        is_changed = after.checksum != before.checksum
        if is_changed:
            ship(after := with_peaks_measured(corpus, after), path)
            keep_fit(fits, before, after)
        print(tf, "rewritten" if is_changed else "unchanged", flush=True)


if __name__ == "__main__":
    main()
