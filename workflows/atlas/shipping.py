"""From the trained network to the atlas's model file: calibration, figures, and what ships."""

import functools
import json
from pathlib import Path

import numpy as np
from sources import Sources, factor_of

from scanner.core.paths import written_whole
from scanner.core.scores import DEFAULT_BIN
from scanner.engines.atlas import CpuAtlas
from scanner.formats.matrix_files import log_odds
from scanner.genome.assemblies import recognise
from scanner.genome.regions import MARGIN, segments_of
from scanner.models.atlas_layout import STEP, Weights, bare_atlas, with_lines, with_outputs
from scanner.models.model import Model
from scanner.models.weight_matrix import matrix_model
from scanner.motifs.jaspar import factor_matrices
from scanner.training.atlas_calibration import calibrate_steps, called_summits
from scanner.training.metrics import default_track, measure, measure_rivals
from scanner.training.peak_examples import pool_summits

MIN_TEST_SUMMITS = 40
MIN_TIMES_CHANCE = 10


def kept(path: Path, make) -> dict:
    """Return what an earlier run left at `path`, or else make it and leave it there."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with written_whole(path) as partial:
            partial.write_text(json.dumps(make(), allow_nan=False))
    return json.loads(path.read_text())


def best_matrix(sources: Sources, output: str) -> dict:
    """Measure JASPAR's and HOCOMOCO's matrices that name a factor."""
    factor = factor_of(output)
    matrices = factor_matrices(factor) + [
        matrix_model(name, np.log(2) * log_odds(counts))
        for name, counts in sources.listed_matrices.get(factor, {}).items()
    ]
    summits = pool_summits(sources.peaks(output), sources.tested)
    return measure_rivals(sources.test_genome, summits, matrices) if matrices else {}


def ctcf_peaks(sources: Sources, outputs: list[str], logits: np.ndarray) -> np.ndarray | None:
    """Return the network's own peaks of CTCF, which other factors' own sites must keep off."""
    if (output := "peaks/CTCF") not in outputs:
        return None
    factor = Model({}, sources.provenance(output))
    summits = pool_summits(sources.peaks(output), sources.calibrated)
    return called_summits(logits[outputs.index(output)], sources.test_codes, factor, summits)


def calibrate_and_measure(
    sources: Sources, output: str, logits: np.ndarray, ctcf: np.ndarray | None
) -> dict:
    """Return an output's card, with the line that calibrates it as `line`."""
    peaks, factor = sources.peaks(output), Model({}, sources.provenance(output))
    summits = pool_summits(peaks, sources.calibrated)
    region = f"{sources.settings['test_region']} of {recognise(sources.genome.lengths)}"
    (slope, intercept), card = calibrate_steps(
        logits, sources.test_codes, factor, summits, region, ctcf
    )

    # The measure reads these segments in turn, and the logits there are known already.
    origins = (segment.origin for segment in segments_of(sources.tested))
    margin = MARGIN // STEP
    padded = np.pad(
        logits * np.float32(slope) + np.float32(intercept), margin, constant_values=np.nan
    )

    # A step's bins are alike.
    by_step = default_track(np.repeat(padded, DEFAULT_BIN))[::DEFAULT_BIN]

    def track(codes):
        return np.repeat(by_step[margin + next(origins) // STEP :][: len(codes) // STEP], STEP)

    report, _ = measure(
        sources.test_genome, pool_summits(peaks, sources.tested), track, [], 1, None
    )
    return {**card, "measured": card["measured"] | report, "line": [slope, intercept]}


def is_worth_shipping(measured: dict) -> bool:
    bar = max(measured.get("matrix_average_precision", 0), MIN_TIMES_CHANCE * measured["chance"])
    precision = measured.get("indirect_precision", measured["precision"])
    return measured["average_precision"] > bar and precision > 0


def candidates(sources: Sources, outputs: list[str]) -> dict[str, list[str]]:
    """Return each factor's outputs that can be measured, its peaks before its best sites."""
    by_factor = {}
    for output in outputs:
        summits = pool_summits(sources.peaks(output), sources.tested)
        if not output.startswith("open_chromatin/") and len(summits) >= MIN_TEST_SUMMITS:
            by_factor.setdefault(factor_of(output), []).append(output)
    return dict(sorted(by_factor.items()))


def atlas_model(sources: Sources, weights: Weights, work: Path) -> Model:
    outputs, logits = sources.learnt(), CpuAtlas(bare_atlas(weights)).logits(sources.test_codes)
    rows, lines, cards, ctcf = [], [], [], ctcf_peaks(sources, outputs, logits)
    for own in candidates(sources, outputs).values():
        for output in own:
            row = outputs.index(output)
            card = kept(
                work / "cards" / f"{output}.json",
                functools.partial(calibrate_and_measure, sources, output, logits[row], ctcf),
            )
            rival = kept(
                work / "rivals" / f"{output}.json", functools.partial(best_matrix, sources, output)
            )
            card["measured"] |= rival
            passes = is_worth_shipping(card["measured"])
            figure = card["measured"]["average_precision"]
            print(output, figure, "shipped" if passes else "left out", flush=True)
            if passes:
                rows.append(row)
                lines.append(card.pop("line"))
                cards.append({**sources.provenance(output), **card})
                break
    shipped = with_lines(with_outputs(weights, rows), *zip(*lines, strict=True))
    shared = {
        "name": "atlas",
        "architecture": "atlas",
        "assembly": recognise(sources.genome.lengths),
    }
    return Model(shipped, {**shared, "factors": cards})
